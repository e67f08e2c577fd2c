"""A chat as an immutable value, and what is worked out from it without a model."""
