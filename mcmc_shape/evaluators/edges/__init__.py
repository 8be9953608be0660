"""Edge potentials."""
