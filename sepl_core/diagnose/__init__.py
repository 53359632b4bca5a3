"""Answers for new images, with the maps, reports and model files that go with them."""
