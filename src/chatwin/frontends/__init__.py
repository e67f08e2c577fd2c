"""The ways in and out. Each turns input into requests, and the same events into output."""
