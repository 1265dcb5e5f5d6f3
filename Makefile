# Each target sets up what it needs in $(VENV). It takes Python 3.11+, make and a C compiler.

VENV ?= .venv
PYTHON ?= $(shell for python in python3 python3.13 python3.12 python3.11 python; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null \
	&& echo $$python && break; done)
CUDA ?= $(if $(shell nvidia-smi 2>/dev/null | grep 'CUDA Version: 12'),cu12,cu13)
WORKERS ?= 2

BIN := $(VENV)/bin
# The example plugin is installed here, where only its own tests find it.
PLUGIN := $(VENV)/example-plugin
# Tests use nvcc and ptxas from NVIDIA's wheels, so that they are the same on every machine.
WITH_TOOLS = bin="$$(cd $(BIN) && pwd)"; \
	site="$$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("platlib"))')"; \
	PATH="$$bin:$$site/nvidia/cu13/bin:$$PATH"

.PHONY: demo test lint style types installation gpu clean

demo: $(VENV)/installed-demo
	$(BIN)/python examples/demo.py

test: $(VENV)/installed-test $(PLUGIN)
	@$(WITH_TOOLS) $(BIN)/lit --succinct --verbose --workers $(WORKERS) tests/filecheck
	@$(WITH_TOOLS) PYTHONPATH="$$(cd $(PLUGIN) && pwd)" $(BIN)/lit --succinct --verbose examples/plugin/tests
	@$(WITH_TOOLS) $(BIN)/python -m pytest -q -rsfE -n $(WORKERS) --dist worksteal $(PYTEST_FLAGS)

lint: style types

style: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo

types: $(VENV)/installed-dev
	$(BIN)/mypy

installation: $(VENV)/installed-dev
	VENV="$$(cd $(VENV) && pwd)" .ci/check-install

gpu: $(VENV)/installed-dev
	$(BIN)/python tools/gpu.py $(JOBS)

clean:
	rm -rf $(VENV) build dist *.egg-info .mypy_cache .pytest_cache .ruff_cache

$(BIN)/python:
	@test -n "$(PYTHON)" || { echo "cucatch needs Python 3.11 or newer: set PYTHON=" >&2; exit 2; }
	$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 2; }

# Each set of packages includes the ones above it.
$(VENV)/installed-demo: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$(CUDA)]'
	@touch $@

$(VENV)/installed-test: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$(CUDA),test]'
	@touch $(VENV)/installed-demo $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$(CUDA),dev]'
	@touch $(VENV)/installed-demo $(VENV)/installed-test $@

# Built from a copy, as pip leaves its build files beside the source.
$(PLUGIN): examples/plugin/pyproject.toml examples/plugin/skip_reads.py | $(BIN)/python
	rm -rf $@ $@-source
	cp -R examples/plugin $@-source
	$(BIN)/python -m pip install --quiet --no-deps --target $@ $@-source/
