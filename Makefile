PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench screenshots package-check

demo: .venv/.base
	$(BIN)/batchlens demo

test: .venv/.dev
	$(BIN)/pytest -q -n 2

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench
	cd tests && ../$(BIN)/python -m benchmarks $(ONLY)

screenshots: .venv/.base
	cd tests && ../$(BIN)/python -m pictures ../screenshots

# The sdist's wheel, installed outside the checkout. WITH adds requirements, such as 'tokenizers==0.20.*'.
package-check: .venv/.dev
	PYTHON=$(PYTHON) bash .ci/package-check $(WITH)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

.venv/.dev .venv/.bench: .venv/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e '.[$*]'
	touch $@
