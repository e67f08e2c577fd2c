"""What chatwin keeps on disk: the chats, and caches that can be rebuilt from them."""
