"""Writes the sections of a fold.

What still binds takes its room first, and stays whole. The record of what happened, the files, the
amounts from tools' JSON and the other names then compete for the same tokens. A plain chat gets one
section instead, with the speakers' names.

A message, skill or plan that a client relayed inside a tool result stays in a tool result, labelled
with its source, since a fetched page can imitate a client's wrapper. With no valid carrier the
whole fold goes in the user message, with all that is not the user's in a fence that it can't close.
A request with `safeguards` then gets no tool output at all.

A new fold doesn't try to begin with the bytes of the last one. Most providers would cache such a
front only with a marker of its own, and the excerpts most worth keeping are those that the agent
edits. In simulation, caching the user's words bought 1% fewer short steps at equal cost, and
caching 60% of the excerpts too bought 7%.
"""
