"""Find incidents in surveillance video. The public names are in `oddframe.core`."""

__version__ = "0.1.0"
