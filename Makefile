PYTHON ?= python3
BIN := .venv/bin
PEERS := .venv-peers
# On Linux the plain torch wheel brings several GB of CUDA; see docs/install.md for the CPU index.
TORCH := torch==2.13.0

.PHONY: demo test lint bench programs

demo: .venv/.base
	$(BIN)/thawrec demo

test: .venv/.dev programs
	$(BIN)/pytest -n 2

# What mypy infers can depend on the hash seed, so the seed is fixed.
lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PYTHONHASHSEED=6 $(BIN)/mypy

# make bench TASK="FOLDER ..." OPTIONS="--short --systems fast,lightfm"; OPTIONS=--help lists them.
bench: .venv/.base $(PEERS)/.installed
	$(BIN)/python benchmarks/compare.py $(TASK) $(OPTIONS)

# A few tests drive a real browser and a real database. Where these can't be installed, those tests skip.
programs:
	@if [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null && ! dpkg -s chromium postgresql >/dev/null 2>&1; then \
		apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq -y chromium postgresql >/dev/null; \
	fi

.venv/.base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(TORCH) -e .
	touch $@

.venv/.dev: .venv/.base
	$(BIN)/pip install --quiet $(TORCH) -e ".[dev]"
	touch $@

# RecTools brings its own build of implicit under another name. The one to measure is implicit's own.
$(PEERS)/.installed: benchmarks/peers.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet -r $<
	$(PEERS)/bin/pip uninstall --quiet --yes pm-implicit
	$(PEERS)/bin/pip install --quiet --force-reinstall --no-deps $$(grep ^implicit $<)
	touch $@
