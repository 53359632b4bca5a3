"""A run's results in sentences, tables and printable pages. Loads no torch."""
