"""Writes the sections of a fold."""
