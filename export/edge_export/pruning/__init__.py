"""Removing channels, and recovering from it."""
