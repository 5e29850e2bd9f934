"""Plays transcripts through the engine, to see what fanfold would have changed.

The recorded cost is the transcript's own usage at today's prices, plus an estimated call for each
of the client's summaries. Fanfold's cost is the same until its first fold or the client's first
compaction. From there a view is sized by how the provider counted that conversation, and what the
file lacks (system prompt, tool schemas, reasoning) is inferred from the usage and paid for. The
cache misses wherever it really did. Each fold rewrites it after the instructions, and is billed one
call for a narrative. A call that several branches or files hold counts once.

The wait for a client's compaction is its own record of it, or else the time since the message
before; over ten minutes counts as unknown. A user's message of three words or more is lost if it
was no longer in view word for word, so a paraphrase counts as lost. The client's short steps are
low by nature, since its record holds the steps in which it looked things up again. Where its
summaries can't be read, as with Codex, those counts leave the conversation out on both sides.
"""
