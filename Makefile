PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test check notebooks

demo: .venv/demo-ready
	$(BIN)/python experiments/cartpole.py

test: .venv/test-ready
	$(BIN)/python -m pytest -n 2 --dist loadfile

check: .venv/test-ready
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

notebooks: .venv/test-ready
	PATH="$(CURDIR)/$(BIN):$$PATH" jupyter execute --timeout 300 notebooks/*.ipynb

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo-ready: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -c constraints.txt -e ".[gym]"
	touch $@

.venv/test-ready: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -c constraints.txt -e ".[dev]"
	touch $@
