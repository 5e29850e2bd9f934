"""One small agent loop on the engine. It knows no terminal, and speaks in events."""
