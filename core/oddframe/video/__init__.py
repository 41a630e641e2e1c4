"""From files to timestamped frames to steps."""
