PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# NumPy's baselines get one thread and their fastest kernels.
TIMED := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE OPENBLAS_NUM_THREADS=1
JOBS ?= 2

.PHONY: demo test test-bounds test-matrix fuzz lint bench bench-smoke bench-compare bench-site bench-ratios \
	bench-speedups bench-peers bench-scaling reproduce asv-machine

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Each extra is installed once, when a target first needs it.
$(VENV)/.has-core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@

demo: $(VENV)/.has-core
	$(BIN)/python docs/demo.py

test: $(VENV)/.has-test
	$(BIN)/python -m pytest -n $(JOBS)

test-bounds: $(VENV)/.has-test
	NUMBA_BOUNDSCHECK=1 $(BIN)/python -m pytest -n $(JOBS) tests/kernels tests/rows \
		tests/model/test_queries.py

# The tests on each supported Python, on a CPU without AVX, and on the oldest dependencies allowed.
test-matrix: matrix-3.11 matrix-3.13 matrix-generic matrix-oldest

matrix-%: $(VENV)/.has-dev
	$(BIN)/uv venv --quiet --clear --python $(if $(filter 3.13,$*),3.13,3.11) .venv-matrix/$*
	$(BIN)/uv pip install --quiet --python .venv-matrix/$* --requirements pyproject.toml --extra test \
		--extra dask --extra excel --extra plot --extra sklearn --extra spss \
		--resolution $(if $(filter oldest,$*),lowest-direct,highest)
	$(if $(filter generic,$*),NUMBA_CPU_NAME=generic) .venv-matrix/$*/bin/python -m pytest -q -n $(JOBS)

fuzz: $(VENV)/.has-test
	$(BIN)/python -m tests.fuzz 600

lint: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

asv-machine: $(VENV)/.has-dev
	$(BIN)/asv machine --yes > /dev/null

bench: asv-machine
	$(TIMED) $(BIN)/asv run --show-stderr --bench '$(or $(BENCH),.)' 'HEAD^!'

bench-smoke: $(VENV)/.has-dev
	FASTPMF_BENCH_SMALL=1 $(BIN)/python -m bench.smoke

bench-compare: asv-machine
	$(if $(BASE),,$(error Name the commit to compare with: make bench-compare BASE=<commit>))
	$(TIMED) $(BIN)/python -m bench.compare --bench '$(BENCH)' $(if $(QUICK),--quick) $(BASE)

bench-site: $(VENV)/.has-dev
	$(BIN)/asv publish

bench-ratios: $(VENV)/.has-bench
	$(TIMED) $(BIN)/python -m bench.ratios $(ONLY)

bench-speedups: $(VENV)/.has-bench
	$(TIMED) $(BIN)/python -m bench.speedups $(ONLY)

bench-scaling: $(VENV)/.has-bench
	$(TIMED) $(BIN)/python -m bench.scaling $(ONLY)

bench-peers: $(VENV)/.has-bench
	$(TIMED) $(BIN)/python -m bench.peers
	$(TIMED) $(BIN)/python -m bench.peers.whole_fits

reproduce: $(VENV)/.has-bench
	$(TIMED) $(BIN)/python -m bench.reproduce $(if $(QUICK),--quick)
