"""Has a model write the narrative of a fold, without making anyone wait for it.

The call starts after a reply, once the next fold is near. A fold takes the newest finished
narrative, and a late one goes into the next fold. After an error the summariser rests, twice as
long each time. After a refusal or a rejected answer there is one more attempt.

By default the request is the conversation's own with one message added, so it costs a cache read.
It is not streamed or stored, forces no tool or schema, and leaves out fields that fanfold doesn't
know. Where a cache miss is certain its markers are removed, so that it is not billed as a write.

The call must run no tool on the provider's side. On Responses, `tool_choice: none` does that and
keeps the cache. For any other hosted tool, a stored prompt, a gateway's tool field, or a model name
with `:online` or `@preset/`, a plain transcript is sent and billed uncached. A model that always
searches is not asked. Another model also gets a transcript, in parts if it is too large.
"""
