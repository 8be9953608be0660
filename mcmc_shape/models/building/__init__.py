"""Making and editing models. A fit needs none of this."""
