"""What the window remembers, measured through chatwin's own code. See docs/window.md."""
