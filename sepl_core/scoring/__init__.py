"""From answers and labels to figures: the one scorer of Results, Compare, the card and the benchmarks."""
