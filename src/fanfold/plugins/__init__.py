"""Fanfold inside a client: the plug-ins that the client loads, and what they ask of fanfold."""
