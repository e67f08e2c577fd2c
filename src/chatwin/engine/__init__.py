"""Running a model: the weights that chats share, and the KV cache that each chat has to itself."""
