"""What the proxy's benchmark runs on: its traffic, a provider, a bare relay and their processes."""
