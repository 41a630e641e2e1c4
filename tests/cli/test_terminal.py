from contextlib import redirect_stderr
from types import SimpleNamespace

from oddframe.cli.terminal import say


def test_a_message_is_one_write_so_that_no_other_line_lands_in_it():
    writes = []
    with redirect_stderr(SimpleNamespace(write=writes.append)):
        say("warning: the disk\nis full")
    assert list(filter(None, writes)) == ["warning: the disk\nis full\n"]
