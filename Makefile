PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
FAIL_IF_HUNG := -o faulthandler_timeout=240 -o faulthandler_exit_on_timeout=true

.PHONY: run demo team test test-firefox lint bench soak test-agents setup

run: .venv/.run  ## Serve the board. Flags go in ARGS.
	$(BIN)/board serve $(ARGS)

demo: .venv/.run
	$(BIN)/board demo $(ARGS)

team: .venv/.team  ## A sample team's board, on a scratch PostgreSQL.
	$(BIN)/board team demo $(ARGS)

test: setup
	$(BIN)/python -m tests.get_browser
	$(BIN)/python -m pytest --quiet --numprocesses 4 --dist worksteal $(FAIL_IF_HUNG) $(ARGS)

test-firefox: .venv/firefox  ## The page tests again, in the installed Firefox.
	BOARD_TEST_IN=firefox PYTHONPATH=.venv/firefox $(BIN)/python -m pytest --quiet $(FAIL_IF_HUNG) tests/browser $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: setup  ## Every benchmark, or those named in ARGS.
	$(BIN)/python -m tests.benchmarks $(ARGS)

soak: setup  ## The fault tests at full length: about 30 minutes.
	$(BIN)/python -m pytest tests/soak --soak --fresh-processes --capture no $(ARGS)

test-agents: setup
	sh tests/real_agents/run $(ARGS)

setup: .venv/.dev

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("The board needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.venv/.run: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/.team: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[team]'
	touch $@ .venv/.run

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev,team]'
	touch $@ .venv/.run .venv/.team

# Later releases of Playwright send a WebDriver BiDi command that Firefox ESR 153 does not know.
.venv/firefox: .venv/.dev
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --upgrade --target $@ playwright==1.64.0
	touch $@
