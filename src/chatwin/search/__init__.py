"""Finding passages of a chat that have left the window."""
