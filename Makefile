# Each target installs what it needs into .venv first.
PYTHON ?= python3
BIN := .venv/bin
# `make test EXTRAS=dev,keras` trains real Keras models too.
EXTRAS ?= dev

PLATFORMS := newest lowest wine

.PHONY: demo test lint platforms

demo: .venv/has-core
	$(BIN)/python examples/iris_network.py

test: .venv/has-$(EXTRAS)
	$(BIN)/pytest -n 2 --dist worksteal
	@for name in $(PLATFORMS); do .ci/platform test $$name || exit; done

# From then on, `make test` runs the core's tests on each of these that could be installed.
platforms:
	@for name in $(PLATFORMS); do PYTHON=$(PYTHON) .ci/platform install $$name || exit; done

lint: .venv/has-$(EXTRAS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/has-core: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
