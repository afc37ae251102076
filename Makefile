PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest --numprocesses 2 --dist loadgroup

OLDEST := transformers==4.57.6 tokenizers==0.22.1 huggingface-hub==0.36.0 \
	sentence-transformers==5.2.0

.PHONY: install book test test-full test-oldest lint benchmarks results claims

install: .venv/installed

.venv/installed: requirements.txt pyproject.toml
	@$(or $(wildcard $(BIN)/python),$(PYTHON)) -c 'import sys; sys.exit( \
		0 if (3, 11) <= sys.version_info[:2] <= (3, 13) else \
		"relin needs Python 3.11 to 3.13, and %s is %s. Run: rm -rf .venv; make PYTHON=python3.13" \
		% (sys.executable, sys.version.split()[0]))'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@echo "Installing packages into .venv."
	@while sleep 20 >/dev/null 2>&1; do echo "Still installing. It takes 2 to 5 min in all."; done & \
		trap "kill $$!" EXIT; trap "exit 130" INT; \
		$(BIN)/python -m pip install --quiet --requirement requirements.txt --editable ".[dev]"
	touch $@

# make book ARGS=--strict
book: install
	$(BIN)/relin book $(ARGS)

test: install
	$(PYTEST) -m "not slow" $(ARGS)

test-full: test
	$(PYTEST) -m slow $(ARGS)

# The tests of models, with the oldest versions that relin supports laid over the installed ones.
test-oldest: .venv/oldest/sitecustomize.py
	PYTHONPATH=$(CURDIR)/.venv/oldest PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 $(PYTEST) -p xdist \
		-m "not slow" tests/embeddings tests/decoding $(ARGS)

.venv/oldest/sitecustomize.py: .venv/installed
	$(BIN)/python -m pip install --quiet --no-deps --upgrade --target $(@D) $(OLDEST)
	echo 'import sys; sys.modules["kernels"] = None  # only transformers 5 brings it' >$@

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmarks: install
	$(BIN)/python -m benchmarks.run $(ARGS)
	$(BIN)/python -m benchmarks.targets

# The published results. Add `-m glove` through ARGS where it can be downloaded.
results: install
	$(BIN)/python tools/publish_results.py $(ARGS)
	$(BIN)/python tools/publish_lre.py
	$(BIN)/python tools/publish_readings.py
	$(BIN)/python tools/publish_sizes.py
	$(BIN)/python tools/publish_chapters.py
	$(BIN)/python tools/record_manual.py
	$(MAKE) claims

# The whole book, in which every claim must hold.
claims: book
	! grep -rlE 'relin-claim (fails|untested)' _build/html --include '*.html'
