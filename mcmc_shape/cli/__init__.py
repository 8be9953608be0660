"""The `mcmc-shape` command."""
