"""Keeps long LLM conversations inside the context window."""
