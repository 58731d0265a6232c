PYTHON ?= python3
# The release that the tests and benchmarks run on. gnnfair itself takes 2.10 to 2.15.
TORCH ?= torch==2.13.0
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-install lint benchmark gpu

demo: $(VENV)/.installed
	$(BIN)/python train.py

# One thread each: processes that all take every core run many times slower side by side.
test: $(VENV)/.installed-dev
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

test-install:
	PYTHON="$(PYTHON)" TORCH="$(TORCH)" .ci/install

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.kernels
	$(BIN)/python -m benchmarks.prepare
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.coverage
	$(BIN)/python -m benchmarks.study
	$(BIN)/python -m benchmarks.everything

gpu: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks.gpu
	$(BIN)/pytest -m gpu

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet "$(TORCH)" --editable .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/pip install --quiet --editable ".[dev,dgl,lightgbm,mlflow,neptune,ray]"
	touch $@
