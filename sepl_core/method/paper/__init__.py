"""The paper's method: linear probes, Dawid-Skene, and MixMatch or SoftMatch."""
