"""A module for each door, whose `rows()` times it."""
