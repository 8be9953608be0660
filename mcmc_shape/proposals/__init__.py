"""Moves for shapes."""
