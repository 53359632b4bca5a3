"""The steps of the New clinic screen."""
