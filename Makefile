PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= all,test,lint
BIN := $(VENV)/bin
READY := $(VENV)/.installed-$(EXTRAS)

.PHONY: install demo test test-slow lint benchmark

install: $(READY)

$(READY): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[$(EXTRAS)]'
	touch $@

demo: install
	$(BIN)/oncokit demo

test: install
	$(BIN)/pytest -q -n auto --dist loadfile -m 'not (slow or cuda or rapids)'

test-slow: install
	$(BIN)/pytest -q -n auto -m 'slow or cuda'

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: install
	$(BIN)/python benchmarks/run.py
