"""A disk that takes no more."""

import io
import resource
from contextlib import contextmanager, redirect_stderr


@contextmanager
def files_of_at_most(size):
    """In every thread, writes past that size fail in the kernel, as they do on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    with redirect_stderr(io.StringIO()):  # which pytest keeps in a file
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
