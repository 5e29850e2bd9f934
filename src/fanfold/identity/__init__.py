"""What makes two requests one conversation: the hash chain, callers and rewrites. No I/O."""
