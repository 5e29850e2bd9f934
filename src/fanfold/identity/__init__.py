"""What makes two requests one conversation: the hash chain, callers and rewrites. No I/O.

A reply is seen only when the client sends it back. So if the key or the prompt changes straight
after a first request, that request stays a conversation of its own, with any pin on it. Whoever has
a copy of another's history counts as its caller. Conversations stored in archive format 1 have no
caller, and match any of their owner's.
"""
