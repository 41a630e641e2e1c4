"""Sharing files among the workers of a Ray cluster."""
