PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
FOR_FIREFOX := $(VENV)/for-firefox
BENCH := .venv-bench
PIP_INSTALL := $(BIN)/python -m pip install --disable-pip-version-check
INSTALL := $(PIP_INSTALL) --quiet -c constraints.txt
QUESTION := Should cities ban private cars from their centres?
SEEDS := 0:20000
KILLS := 1000

.PHONY: demo test pytest lint dev docs simulate kills browsers doctor-on-llama bench bench-serve growth

demo: $(VENV)/.demo
	$(BIN)/rabbet run debate "$(QUESTION)"

# The tests start hundreds of processes, and this would have each compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

test: lint pytest

pytest: dev
	$(BIN)/pytest -n 4 --dist loadfile --no-loadscope-reorder

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

dev: $(VENV)/.dev

docs: dev
	$(BIN)/python website/build.py

simulate: dev
	$(BIN)/python -m tests.simulation $(SEEDS)

kills: dev
	KILLS=$(KILLS) $(BIN)/pytest -q --timeout 0 tests/runtime/test_kills.py -k killed_programs

browsers: $(FOR_FIREFOX)/.installed
	BROWSER=chromium BROWSER_WIDTH=phone $(BIN)/pytest -q tests/dashboard -k in_browser
	BROWSER=firefox PYTHONPATH=$(FOR_FIREFOX) $(BIN)/pytest -q tests/dashboard -k in_browser

doctor-on-llama: dev
	$(BIN)/pytest -q tests/cli/doctor_on_llama.py

bench: $(BENCH)/.peers
	$(BENCH)/bin/python benchmarks/peers.py $(ARGS)

bench-serve: $(BENCH)/.peers
	$(BENCH)/bin/python benchmarks/serving.py $(ARGS)

growth: $(BENCH)/.peers
	$(BENCH)/bin/python benchmarks/growth.py $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[local]'
	touch $@

$(VENV)/.dev: pyproject.toml constraints.txt requirements-dev.txt | $(BIN)/python
	$(INSTALL) -e '.[bedrock,local,mcp,otel,postgres,temporal,vertex]' -r requirements-dev.txt
	touch $@

# The pinned Playwright sends `emulation.setMediaFeaturesOverride`, which Firefox 157 does not know.
$(FOR_FIREFOX)/.installed: $(VENV)/.dev
	$(PIP_INSTALL) --quiet --upgrade --target $(FOR_FIREFOX) playwright==1.64.1
	touch $@

$(BENCH)/.peers: pyproject.toml benchmarks/requirements.txt
	$(PYTHON) -m venv $(BENCH)
	$(BENCH)/bin/python -m pip install --quiet --disable-pip-version-check -e . -r benchmarks/requirements.txt
	touch $@
