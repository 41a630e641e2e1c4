import ast
import inspect

import pytest

from oddframe import core


def test_the_lazy_names_are_those_that_type_checkers_see():
    imports = [node for node in ast.walk(ast.parse(inspect.getsource(core))) if isinstance(node, ast.ImportFrom)]
    declared = {name.name: node.module for node in imports for name in node.names if name.asname}
    assert declared == core._MODULES
    assert all(getattr(core, name) is not None for name in core.__all__)


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="Detecter"):
        _ = core.Detecter


def test_every_public_name_is_documented(pytestconfig):
    page = (pytestconfig.rootpath / "docs" / "python.md").read_text()
    assert [name for name in core.__all__ if f"`{name}" not in page and f"core.{name}" not in page] == []
