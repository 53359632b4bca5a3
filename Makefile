PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

# The test install compiles nothing, so each module must be allowed to keep its bytecode on first use.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test quick

run: .venv/app
	$(BIN)/sepl app

# Three workers keep two cores busy, since the browser tests often wait.
test: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 3 --dist worksteal

quick: .venv/dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal -m "not slow"

.venv/pyvenv.cfg: .python-version
	$(PYTHON) -m venv --clear .venv

.venv/app: requirements.txt pyproject.toml .venv/pyvenv.cfg
	$(BIN)/python -m pip install -e .
	touch $@

# uv unpacks torch's 3 GB faster than pip does.
.venv/dev: requirements.txt pyproject.toml .venv/pyvenv.cfg
	$(BIN)/python -m pip install -q uv
	$(BIN)/uv pip install -q --python .venv -e ".[dev]"
	touch $@ .venv/app
