"""What outlives a request: in memory, and on its way to the archive."""
