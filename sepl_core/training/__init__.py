"""Train a run: from a study and settings to a model, its results and its suspects."""
