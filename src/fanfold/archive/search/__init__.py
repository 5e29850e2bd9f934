"""Finding messages by their words, in the same way on every database.

The index is cut into segments, each for a run of one conversation's messages. So a search reads
nothing outside its scope, not even a word count, and deleting a conversation's rows deletes its
words. A database's own full-text index mixes all owners' words, and could promise neither.
"""
