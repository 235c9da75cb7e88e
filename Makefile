ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := .venv/Scripts
else
PYTHON ?= python3
BIN := .venv/bin
endif

.PHONY: app test lint benchmark

app: .venv/app-ready
	$(BIN)/python app.py

test: .venv/dev-ready
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/dev-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: .venv/dev-ready
	$(BIN)/python benchmarks/run.py

.venv/app-ready: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -r requirements.txt
	touch $@

.venv/dev-ready: .venv/app-ready
	$(BIN)/python -m pip install -e ".[dev]"
	touch $@
