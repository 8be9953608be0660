"""Landmarks in correspondence with the model."""
