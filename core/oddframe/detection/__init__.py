"""From features to scores to events, and a scan of files."""
