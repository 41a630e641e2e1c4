"""Fitting heads, the training loop, distributed training and experiments."""
