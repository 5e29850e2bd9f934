"""Finding messages by their words, in the same way on every database.

The index is cut into segments, each for a run of one conversation's messages. So a search reads
nothing outside its scope, not even a word count, and deleting a conversation's rows deletes its
words. A database's own full-text index mixes all owners' words, and could promise neither.

Requests never wait for indexing: it happens when idle, and a search first indexes what is left in
its scope. A search of everything opens only the most promising segments, so in a large archive a
query of common words is ranked among recent conversations. A query that is all punctuation reads
messages until it has enough hits, which can take a minute for a million.
"""
