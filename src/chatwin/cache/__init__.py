"""The KV cache, which is only ever a cache of the window."""
