"""The terminal around the agent."""
