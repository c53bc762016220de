PYTHON ?= python3
BIN := .venv/bin
# On Linux the plain torch wheel brings several GB of CUDA; see docs/install.md for the CPU index.
TORCH := torch==2.13.0

.PHONY: demo test lint programs

demo: .venv/.base
	$(BIN)/thawrec demo

test: .venv/.dev programs
	$(BIN)/pytest -n 2

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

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
