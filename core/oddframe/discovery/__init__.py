"""Finding what the installed plugins supply."""
