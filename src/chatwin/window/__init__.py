"""A chat in a KV cache: what may enter its window, making room there, and prefilling it."""
