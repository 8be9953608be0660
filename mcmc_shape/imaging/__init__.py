"""What images say about where a shape lies: edges, potentials and the U-net."""
