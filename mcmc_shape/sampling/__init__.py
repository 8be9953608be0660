"""Metropolis-Hastings for any type of sample. Nothing here knows about shapes."""
