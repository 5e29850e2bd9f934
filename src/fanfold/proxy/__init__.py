"""The drop-in HTTP proxy.

Opening events of a stream that hold no output may wait briefly, in case an overflow follows them. A
response's conversation id is given before the history is stored: a history that only repeats the
start of another has that one's id until they part, and side calls have none.
"""
