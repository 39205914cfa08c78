# Each target sets up what it needs in .venv, with the versions in constraints.txt.
PYTHON ?= $(shell for name in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$name && break; \
	done)
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
SOURCES := pyproject.toml constraints.txt
EXTRAS = $(shell $(BIN)/python -c 'import tomllib; \
	print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["optional-dependencies"], sep=",")')

.PHONY: run test lint install-all constraints

# make run ARGS="--port 9000"
run: $(VENV)/.run
	exec $(BIN)/agentic serve --local $(ARGS)

# make test ARGS="tests/files -k expiry"
test: $(VENV)/.test
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: install-all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	export AGENTIC_API_HOME=$(abspath $(VENV))/lint-home && \
		$(BIN)/agentic makemigrations --check --dry-run && $(BIN)/mypy

install-all: $(VENV)/.all

# Keeps the present pins where it can; ARGS=--upgrade moves them.
constraints: | $(VENV)/.created
	$(PIP) uv
	$(BIN)/uv pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --output-file constraints.txt $(ARGS)

$(VENV)/.created:
	@test -n "$(PYTHON)" || { echo "Python 3.11 or later is needed; name it: make PYTHON=..."; exit 1; }
	$(PYTHON) -m venv $(VENV)
	@touch $@

$(VENV)/.run: $(SOURCES) | $(VENV)/.created
	$(PIP) --constraint constraints.txt --editable .
	@touch $@

$(VENV)/.test: $(SOURCES) | $(VENV)/.created
	$(PIP) --constraint constraints.txt --editable '.[test]'
	@touch $@ $(VENV)/.run

$(VENV)/.all: $(SOURCES) | $(VENV)/.created
	$(PIP) --constraint constraints.txt --editable '.[$(EXTRAS)]'
	@touch $@ $(VENV)/.run $(VENV)/.test
