"""Generating one reply: sampling, speculation, and turning tokens into text."""
