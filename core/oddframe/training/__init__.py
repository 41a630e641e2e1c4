"""Labelled data, its cached features, splits and the training loop."""
