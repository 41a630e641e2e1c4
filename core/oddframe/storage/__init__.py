"""What stays on disk between runs: finished scans, and the room that the cache takes."""
