PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench differential screenshots package-check

demo: .venv/.base
	$(BIN)/batchlens demo

# Many tests start a process, which would compile the source again where Python may not keep bytecode.
# Three workers keep two cores busy while the app's tests wait.
test: .venv/.dev
	$(BIN)/python -m compileall -q core tui
	$(BIN)/pytest -q -n 3 --dist worksteal

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench
	cd tests && ../$(BIN)/python -m benchmarks $(ONLY)

# Random configurations against the installed megatron-core. WITH='--count 1000 --seed 7' draws others.
differential: .venv/.bench
	cd tests && ../$(BIN)/python -m differential $(WITH)

screenshots: .venv/.base
	cd tests && ../$(BIN)/python -m pictures ../screenshots

# The package, installed outside the checkout. WAYS='wheel sdist git' tries all three, PYTHON picks the
# interpreter, and WITH adds requirements, such as 'tokenizers==0.20.*'.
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
