PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo install lint test test-core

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

# Another Python, from a wheel, outside the checkout: make test-core PYTHON=python3.10
CORE_TESTS := tests/test_compat.py tests/test_layers.py tests/test_stored_openvidial.py \
	$(addprefix tests/openvidial/test_,demo.py generate.py models.py search.py training.py) \
	$(addprefix tests/visdial/test_,dualvd_model.py visdial_ranking.py)

test-core:
	work=$$(mktemp -d) && trap 'rm -rf "$$work"' EXIT && \
	$(PYTHON) -m venv "$$work/env" && \
	"$$work/env/bin/pip" install . pytest pytest-xdist hypothesis && \
	cp -r examples pyproject.toml tests "$$work" && cd "$$work" && \
	env/bin/pytest --numprocesses auto --maxprocesses 8 --dist worksteal $(CORE_TESTS)

# fairseq looks for `--user-dir mmdial_fairseq` beside itself, where an editable install puts nothing.
define install
	$(BIN)/pip install --editable '$(1)'
	ln -sfn "$(CURDIR)/mmdial_fairseq" "$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')/"
	touch $@
endef

$(VENV)/.core: pyproject.toml | $(BIN)/pip
	$(call install,.)

$(VENV)/.all: pyproject.toml | $(BIN)/pip
	$(call install,.[vision$(comma)dev])
	touch $(VENV)/.core

comma := ,

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)
