"""A small agent loop on the engine. It has no user interface, and reports through events."""
