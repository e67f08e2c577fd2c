"""Holding a chat with a model: front ends send requests in and read events out."""
