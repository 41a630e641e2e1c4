"""A model: loading it, its extractor and head, and what users do with it."""
