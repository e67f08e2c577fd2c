"""What a user can do to a chat. This is the public API, and the only way in for a front end."""
