PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo install lint test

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
