PYTHON ?= python3
BIN := .venv/bin

.PHONY: install book test lint benchmarks results

install: .venv/installed

.venv/installed: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit("relin needs Python 3.11 or newer: make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --requirement requirements.txt --editable ".[dev]"
	touch $@

# make book ARGS=--strict
book: install
	$(BIN)/relin book $(ARGS)

test: install
	$(BIN)/python -m pytest $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmarks: install
	$(BIN)/python -m benchmarks.run $(ARGS)

# The published results. Add `-m glove` through ARGS where it can be downloaded.
results: install
	$(BIN)/python tools/publish_results.py $(ARGS)
