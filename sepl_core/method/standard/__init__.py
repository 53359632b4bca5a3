"""The standard method: kernel probes, stacked through a flip matrix."""
