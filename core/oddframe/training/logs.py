"""Keeping back log messages that would only be repeated."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def quiet(wanted: bool = True) -> Iterator[None]:
    loggers = [logging.getLogger(name) for name in ("oddframe", "oddframe_plugins") if wanted]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
