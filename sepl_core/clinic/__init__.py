"""Take a model to a new clinic: look, label, adapt and decide."""
