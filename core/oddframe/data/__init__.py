"""Labelled footage: its records, clips, splits and cached features."""
