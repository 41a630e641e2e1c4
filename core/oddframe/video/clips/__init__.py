"""Footage after it was examined: frames and clips of any interval, from a file or from a camera's last minutes."""
