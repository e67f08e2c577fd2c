"""A terminal chat for local language models that never runs out of context."""

__version__ = "1.0.0"
