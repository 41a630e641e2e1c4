"""Scoring labelled clips, and the figures that come of it."""
