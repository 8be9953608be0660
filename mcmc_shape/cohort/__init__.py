"""Fitting a table of cases: each into its own folder, on many cores or machines, with one table of results."""
