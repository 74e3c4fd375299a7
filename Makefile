PYTHON ?= python$(shell cat .python-version)
VENV := .venv
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)
export DVC_NO_ANALYTICS := 1
export ITERATIVE_DO_NOT_TRACK := 1
BIN := $(VENV)/bin

.PHONY: run test lint browser benchmark

run: $(VENV)/installed
	$(BIN)/dvc repro

test: lint browser
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The report is tested in Chromium: the system's, Debian's where apt may install it, or else Playwright's own.
browser: $(VENV)/installed
	command -v chromium || (apt-get update -qq && apt-get install -y -qq chromium) || $(BIN)/playwright install chromium

benchmark: $(VENV)/installed
	$(BIN)/pip install --constraint constraints.txt --editable '.[benchmarks]'
	$(BIN)/python -m benchmarks.speed

$(VENV)/pyvenv.cfg: .python-version
	$(PYTHON) -m venv --clear $(VENV)

$(VENV)/installed: $(VENV)/pyvenv.cfg pyproject.toml constraints.txt
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@
