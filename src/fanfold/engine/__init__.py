"""Takes a request to its view and learns from the reply. Every door drives `Context`."""
