VENV ?= .venv
BIN := $(VENV)/bin
VERSION := $(shell cat .python-version)

# uv leaves bytecode to the first import. Without it, every command starts three times as slowly.
unexport PYTHONDONTWRITEBYTECODE

# The real path of the first of these commands that is the Python of .python-version.
interpreter = $(shell for python in $(1); do PYENV_VERSION=$(VERSION) "$$python" -c \
	'import os, sys; assert sys.version.startswith("$(VERSION)."); \
	print(os.path.realpath(sys._base_executable))' 2>/dev/null && break; done)
UV_PYTHON_PATH = "$$(uv python find --no-project --system $(VERSION) 2>/dev/null)"
FOUND := $(call interpreter,$(or $(PYTHON),$(BIN)/python python$(VERSION) python3 $(UV_PYTHON_PATH)))

PINNED := --constraints constraints.txt --build-constraints constraints.txt
INPUTS := constraints.txt pyproject.toml setup.py mmdial_fairseq/compat/startup.py

.PHONY: demo install lint test test-wheel upgrade other-python

demo: $(VENV)/.core
	$(BIN)/mmdial demo

install: $(VENV)/.all

lint: $(VENV)/.all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal

# What a newcomer gets: a wheel, installed by pip with no pins, in an empty environment elsewhere.
test-wheel: $(VENV)/.all
	work=$$(mktemp -d) && trap 'rm -rf "$$work"' EXIT && \
	$(BIN)/python -m build --no-isolation --outdir "$$work" > "$$work/build.log" && cd "$$work" && \
	"$(FOUND)" -m venv env && env/bin/pip install --quiet ./*.whl && env/bin/mmdial demo

# Renews constraints.txt: the latest release of everything that pyproject.toml allows.
upgrade: $(VENV)/.uv
	$(BIN)/uv pip compile pyproject.toml --all-extras --group install --universal --upgrade --quiet \
		--python $(BIN)/python --no-annotate --custom-compile-command 'make upgrade' \
		--output-file constraints.txt

$(VENV)/.core: $(INPUTS) $(VENV)/.uv
	$(BIN)/uv pip install --python $(BIN)/python $(PINNED) --editable .
	touch $@

$(VENV)/.all: $(INPUTS) $(VENV)/.uv
	$(BIN)/uv pip install --python $(BIN)/python $(PINNED) --editable '.[vision,dev]'
	touch $(VENV)/.core $@

$(VENV)/.uv: constraints.txt $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --constraint constraints.txt pip uv
	touch $@

# Made anew unless it already runs the Python that was found.
$(VENV)/pyvenv.cfg: $(if $(filter $(FOUND),$(call interpreter,$(BIN)/python)),,other-python)
	$(if $(FOUND),,$(error Python $(VERSION) was not found$(if $(PYTHON), at $(PYTHON)). Get it with \
		`uv python install $(VERSION)` or `pyenv install $(VERSION)`, or name it: make PYTHON=/path/to/python))
	@"$(FOUND)" -c 'import ensurepip' 2>/dev/null || \
		{ echo "$(FOUND) cannot make environments. Install python$(VERSION)-venv." >&2; exit 1; }
	"$(FOUND)" -m venv $(if $(wildcard $@),--clear) $(VENV)
