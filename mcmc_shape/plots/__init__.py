"""Pictures of models, fits and chains."""
