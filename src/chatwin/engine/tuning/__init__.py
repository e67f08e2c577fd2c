"""Choosing a context's settings for this machine."""
