"""Finding the passages of old exchanges and of documents that bear on a message."""
