"""The base learners, and the loop that fine-tunes a backbone with them."""
