PYTHON ?= python3
BIN := .venv/bin
# On Linux the plain torch wheel brings several GB of CUDA; see docs/install.md for the CPU index.
TORCH := torch==2.13.0

.PHONY: demo test lint

demo: .venv/.base
	$(BIN)/thawrec demo

test: .venv/.dev
	$(BIN)/pytest -n 2

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/.base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(TORCH) -e .
	touch $@

.venv/.dev: .venv/.base
	$(BIN)/pip install --quiet $(TORCH) -e ".[dev]"
	touch $@
