"""Folding inside the OpenAI and Anthropic SDKs, with no proxy process."""
