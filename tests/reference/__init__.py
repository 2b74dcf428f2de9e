"""Slow, literal implementations of the papers' equations. They share no code with subspan."""
