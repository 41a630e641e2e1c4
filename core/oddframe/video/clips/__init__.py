"""Footage after it was examined: frames and clips of any stretch, from a file or from a camera's last minutes."""
