"""Find incidents in surveillance video. The public names are in `oddframe.core`."""

import time

__version__ = "0.1.0"

IMPORTED_NS = time.time_ns()  # a plugin file that changes later may not be the code that is running
