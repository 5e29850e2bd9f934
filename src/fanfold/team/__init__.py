"""The team server: workspaces, people and their keys, and who may use which route."""
