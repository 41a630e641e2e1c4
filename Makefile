PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
BIN := .venv/bin
INSTALLED := .venv/installed-$(PYTHON_VERSION)

.PHONY: setup demo test bench gpu-check format

setup: $(INSTALLED)

# The marker names the interpreter, so that an environment made by another one is built again.
$(INSTALLED): pyproject.toml
	@$(PYTHON) -V 2>/dev/null | grep -qF 'Python $(PYTHON_VERSION).' || { \
		echo "oddframe needs Python $(PYTHON_VERSION), and $(PYTHON) is missing or is another version."; \
		echo "Get it with 'uv python install $(PYTHON_VERSION)', from python.org or from your system's packages."; \
		echo "If you have it under another name: make PYTHON=/path/to/python"; exit 1; } >&2
	$(PYTHON) -m venv $(if $(wildcard $@),,--clear) .venv
	$(BIN)/python -m pip install --upgrade --editable '.[dev]'
	touch $@

# VIDEO reaches the command through the environment, so that no character of it means anything to make or the shell.
override DEMO_VIDEO := $(value VIDEO)
export DEMO_VIDEO
unexport VIDEO

demo: setup
ifeq ($(DEMO_VIDEO),)
	$(BIN)/python examples/demo.py demo
else
	$(BIN)/oddframe scan --report demo/report --overwrite -- "$$DEMO_VIDEO"
endif

test: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest

# DVR-Scan holds NumPy back, so the peers have an environment of their own.
.cache/peers/installed:
	$(PYTHON) -m venv .cache/peers
	.cache/peers/bin/python -m pip install av decord dvr-scan
	touch $@

bench: setup .cache/peers/installed
	$(BIN)/pytest bench --peers .cache/peers/bin/python --against bench/results/speed.json --save bench/results/speed.json
	$(BIN)/python bench/performance_page.py

# For a machine with a GPU. It installs nothing, and needs only torch, pytest, nvcc, ninja and compute-sanitizer.
GPU_PYTHON ?= $(if $(wildcard $(BIN)/python),$(BIN)/python,python3)
GPU_TESTS := $(GPU_PYTHON) -m pytest -q tests/kernels
SANITIZER := PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --error-exitcode 1 --launch-timeout 120 \
	--report-api-errors no --kernel-name kns=Problem

gpu-check: export PYTHONPATH := plugins
gpu-check: export PYTHONUNBUFFERED := 1
gpu-check: export PYTEST_DISABLE_PLUGIN_AUTOLOAD := 1
gpu-check: export ODDFRAME_CACHE := $(CURDIR)/.cache/gpu-check
gpu-check: export ODDFRAME_NO_SKIPS := all
gpu-check:
	$(GPU_PYTHON) -c 'import torch; from oddframe_plugins.kernels.library import library_for; \
		print(torch.cuda.get_device_name(), library_for(torch.device("cuda", 0)).path)'
	$(GPU_TESTS) -k _kernels.py
	$(GPU_PYTHON) bench/operators.py --profile
	$(GPU_PYTHON) bench/operators.py --out bench/results/kernels-gpu.json
	$(SANITIZER) --tool memcheck $(GPU_TESTS) -k '_kernels.py and (values_and_gradients or sizes or fused)'
	$(SANITIZER) --tool racecheck $(GPU_TESTS) -k '_kernels.py and values_and_gradients and bfloat16'
	PYTHONPATH= $(GPU_PYTHON) bench/gpu_scan.py --out bench/results/scan-gpu.json

format: setup
	$(BIN)/ruff format
	$(BIN)/ruff check --fix
