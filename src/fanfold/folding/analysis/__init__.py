"""Reads each message once, and keeps what a fold may quote."""
