PYTHON ?= python3
BIN := .venv/bin
IN_PARALLEL := --numprocesses 3 --dist loadgroup --no-loadscope-reorder

.PHONY: demo test test-quick test-postgres lint soak bench screenshots

demo: .venv/run.installed
	$(BIN)/python manage.py demo

test: .venv/dev.installed
	$(BIN)/pytest $(IN_PARALLEL)

test-quick: .venv/dev.installed
	$(BIN)/pytest $(IN_PARALLEL) -m "not server and not slow"

test-postgres: .venv/dev.installed
	$(BIN)/python -m tests.support.postgres $(IN_PARALLEL) -m postgres

soak: .venv/dev.installed
	$(BIN)/pytest tests/soak
	$(BIN)/python -m tests.simulation 0 --count 2000
	$(BIN)/python -m tests.simulation 0 --count 50 --days
	$(BIN)/python -m tests.simulation 0 --count 500 --actions

bench: .venv/dev.installed
	$(BIN)/python -m tests.benchmarks $(BENCH)

screenshots: .venv/dev.installed
	$(BIN)/python -m tests.screenshots

lint: .venv/dev.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit("Python 3.11 or later is needed. Try: make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv

.venv/run.installed: requirements.txt pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --disable-pip-version-check -r requirements.txt -e .
	@touch $@

.venv/dev.installed: requirements-dev.txt .venv/run.installed
	$(BIN)/python -m pip install --disable-pip-version-check -r requirements-dev.txt
	@touch $@
