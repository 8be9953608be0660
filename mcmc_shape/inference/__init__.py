"""The likelihood protocol, the target density, and the search for its modes."""
