"""Priors and likelihoods of shapes."""
