PYTHON ?= python3
BIN := .venv/bin
BENCHMARKS ?= forecasting selection selectors commands planning rebalancing scraping ingest endpoints fleet month kills
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint requirements.lock --editable

.PHONY: demo test lint bench lock

demo: .venv/has-runtime
	$(BIN)/loadsel demo

test: .venv/has-dev
	$(BIN)/pytest --numprocesses 2

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# The peers want other versions than the lock file has, so they get an environment of their own.
bench:
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install --quiet --editable '.[dev,bench]'
	for name in $(BENCHMARKS); do .venv-bench/bin/python -m tests.benchmarks.$$name || exit; done

lock: | $(BIN)/pip
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate \
		pyproject.toml --output-file requirements.lock

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/has-runtime: pyproject.toml requirements.lock | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/has-dev: pyproject.toml requirements.lock | $(BIN)/pip
	$(INSTALL) '.[dev]'
	touch $@
