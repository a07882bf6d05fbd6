# Each target installs what it needs into .venv. PYTHON=... picks the interpreter, and ARGS=... goes
# to the demo, the tests, the fuzzers or the benchmarks.

UV := .tools/bin/uv
RUN := $(UV) run $(if $(PYTHON),--python "$(PYTHON)") --no-default-groups --extra cli --extra matrix --extra p2p
PACKAGES := extras matrix plugin sim_harness store text transport tui

# Without cached bytecode, every command takes a second longer to start.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test interop lint fuzz bench install check-install clean

demo: $(UV) build
	@$(RUN) commonfinder demo $(ARGS)

test: $(UV) build
	$(RUN) --group test pytest -n 2 $(ARGS)

interop: $(UV) build interop/node_modules
	$(RUN) --group test pytest tests/test_interop.py $(ARGS)

lint: $(UV) build
	$(RUN) --group lint ruff check .
	$(RUN) --group lint ruff format --check .
	$(RUN) --group lint mypy $(addprefix -p commonfinder.,$(PACKAGES))
	$(RUN) --group lint mypy scripts fuzz
	$(RUN) --group lint lint-imports --no-cache --no-logo

fuzz: $(UV) build
	$(RUN) --group fuzz python fuzz/run.py $(ARGS)

bench: $(UV) build
	$(RUN) --group bench python benchmarks/run.py $(ARGS)

install: $(UV) build
	$(RUN) --compile-bytecode python -m compileall -q build
	@$(RUN) commonfinder --help

check-install: $(UV) build
	$(RUN) sh scripts/check-install.sh

clean:
	rm -rf .venv .tools build dist *.egg-info uv.lock interop/node_modules

# The editable install lives here. uv installs again whenever this directory is new.
build:
	@mkdir build

interop/node_modules: interop/package.json
	cd interop && npm install --no-package-lock --ignore-scripts --no-audit --no-fund
	@touch $@

$(UV):
	@PYTHON="$(PYTHON)" sh scripts/get-uv.sh >&2
