"""From a window to the tokens that a model reads, and from its tokens back to a reply."""
