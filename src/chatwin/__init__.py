"""A terminal chat for local language models that never runs out of context."""

__version__ = "0.1.0"
