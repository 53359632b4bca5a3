"""Backbones, one forward pass for all probes, and the feature cache."""
