"""Shape models, and the samples that pose them."""
