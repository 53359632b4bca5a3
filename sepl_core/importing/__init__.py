"""Turn a user's files into a study."""
