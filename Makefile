PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test bench format

setup: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable '.[dev]'
	touch $@

# VIDEO reaches the command through the environment, so that no character of it means anything to make or the shell.
override DEMO_VIDEO := $(value VIDEO)
export DEMO_VIDEO
unexport VIDEO

demo: setup
ifeq ($(DEMO_VIDEO),)
	$(BIN)/python examples/demo.py demo
else
	$(BIN)/oddframe scan -- "$$DEMO_VIDEO"
endif

test: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest

bench: setup
	$(BIN)/pytest bench

format: setup
	$(BIN)/ruff format
	$(BIN)/ruff check --fix
