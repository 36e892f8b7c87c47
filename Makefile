PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test check notebooks docs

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

docs: .venv/docs-ready
	$(BIN)/mkdocs build
	@echo "To read and search it: $(BIN)/python -m http.server --bind 127.0.0.1 --directory build/site"

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo-ready: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -c constraints.txt -e ".[gym]"
	touch $@

.venv/docs-ready: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -c constraints.txt -e ".[docs]"
	touch $@

.venv/test-ready: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -c constraints.txt -e ".[dev]"
	touch $@
