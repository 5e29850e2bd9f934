"""The drop-in HTTP proxy."""
