"""Build the models that ship with SEPL."""
