"""Contract tests for plugins. Each `check_` takes an installed component's name, and raises AssertionError with the
promise that it breaks. They run on the CPU, under any test runner."""

from oddframe.testing.components import check_dataset, check_extractor, check_head, check_loss, check_model
from oddframe.testing.promises import write_clip
from oddframe.testing.sinks import check_sink

__all__ = ["check_dataset", "check_extractor", "check_head", "check_loss", "check_model", "check_sink", "write_clip"]
