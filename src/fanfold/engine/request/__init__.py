"""One request's way from history to view to usage."""
