PYTHON ?= python3
BIN := .venv/bin
BENCHMARKS ?= forecasting selection selectors commands planning week rebalancing scraping ingest endpoints fleet month kills
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint requirements.lock --editable
REAL := $(CURDIR)/.venv-real

.PHONY: demo test test-real lint bench lock

demo: .venv/has-runtime
	$(BIN)/loadsel demo

test: .venv/has-dev
	$(BIN)/pytest --numprocesses 2

# A Kubernetes control plane, game servers and bots, all on loopback. It needs Linux and micromamba.
test-real: .venv/has-controller .venv-real/has-programs
	PATH="$(REAL)/bin:$$PATH" NODE_PATH="$(REAL)/node_modules" $(BIN)/pytest tests/real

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

.venv/has-controller: deploy/controller/requirements.txt .venv/has-dev
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint requirements.lock --requirement $<
	touch $@

.venv-real/has-programs: tests/real/package.json
	rm -rf .venv-real
	micromamba create --yes --quiet --prefix "$(REAL)" --override-channels --channel conda-forge \
		kubernetes-server=1.34 kubernetes-client=1.34 kubernetes-helm etcd openssl nodejs=22
	cp $< .venv-real
	cd .venv-real && PATH="$(REAL)/bin:$$PATH" npm install --no-package-lock --no-audit --no-fund --ignore-scripts
	touch $@
