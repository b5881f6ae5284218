PYTHON ?= python3
BIN := .venv/bin
# Many tests wait for a server or a child process, so four processes are faster than two even on two cores.
PYTEST := $(BIN)/pytest -q -n 4 --dist worksteal
# Nothing is compiled at install, so without a bytecode cache every start would compile the SDKs again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow bench lint install lock

demo: install
	@$(BIN)/postroom demo

test: install
	$(PYTEST) -m "not slow"

# Programs start slowly under Wine, so those tests run last, two at a time.
test-slow: install
	$(PYTEST) -m slow --ignore tests/system/wine
	$(PYTEST) -m slow -n 2 tests/system/wine

bench: install
	for name in startup reading hooks importing embedding searching searching_by_meaning meaning \
		memory mailboxes totals workers invoice_fields ocr; do \
		$(BIN)/python -m benchmarks.$$name || exit; done

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The file names the extras that could not be installed.
install: .venv/installed
	@cat $<

# Without --no-compile, pip would spend a minute on the Graph SDK's 16,000 files.
PIP_INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile --constraint requirements.lock

.venv/installed: pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Postroom needs Python 3.11 or later: make PYTHON=...")'
	@echo "Installing Postroom into .venv (a minute or two, once)"
	@$(PYTHON) -m venv .venv
	@$(PIP_INSTALL) -e ".[test,lint]"
	@for extra in ocr semantic; do \
		$(PIP_INSTALL) --only-binary :all: -e ".[$$extra]" 2> .venv/$$extra.log || \
		echo "The extra $$extra could not be installed here (see .venv/$$extra.log), so Postroom runs without it."; \
	done > $@.new
	@mv $@.new $@

# Add UPGRADE=--upgrade to move the pins.
lock:
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header --no-annotate $(UPGRADE) \
		pyproject.toml -o requirements.lock
