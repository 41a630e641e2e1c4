"""Running a model fast: device choice, fused graphs and their cache."""
