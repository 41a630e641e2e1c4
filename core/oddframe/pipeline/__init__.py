"""From sources to results: the runner, its analyzers, and the scans and watches that drive it."""
