"""From a model and data to a posterior: starting, choosing and tuning moves, and stopping."""
