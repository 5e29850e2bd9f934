"""Plays transcripts through the engine, to see what fanfold would have changed."""
