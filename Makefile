# Every target sets up what it needs in .venv. It takes Python 3.11 or later; choose one with `make PYTHON=...`.

PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11 python; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)
FIND_PYTHON = $(or $(PYTHON),$(error found no Python 3.11 or later: install one, or name it with PYTHON=/path/to/python))
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

# More than there may be cores: many tests only wait for a grace period. Each process has servers of its own.
TEST_PROCESSES ?= 3

# The tests start thousands of processes, which should not each compile the source again.
unexport PYTHONDONTWRITEBYTECODE

PYTEST = $(BIN)/python -m pytest --numprocesses $(TEST_PROCESSES) --dist loadfile --no-loadscope-reorder

# Where Windows and macOS start. mypy follows their imports, and so finds any of what those systems lack.
WORKER := services/idlegrid_worker
PORTABLE := libs/idlegrid $(addprefix $(WORKER)/,__main__.py cli runner/main.py input_reports.py environments)

.PHONY: help demo test test-slow test-windows chaos bench scale lint lock .env

help:
	@echo 'make demo          run a split, compute and merge example on a grid of its own'
	@echo 'make test          run the tests; pass options in ARGS, as in ARGS="-k local"'
	@echo 'make test-slow     run the tests of takeovers, wipes and clusters'
	@echo 'make test-windows  test the Windows worker and client under Wine; see docs/platforms.md'
	@echo 'make chaos         run 5,000 jobs while killing and freezing processes; see docs/guarantees.md'
	@echo 'make bench         measure speed beside HyperQueue, Dask and Celery; see docs/performance.md'
	@echo 'make scale         hold 5,000 simulated workers on the real services'
	@echo 'make lint          check style, types and layers'
	@echo 'make lock          bring requirements.lock in line with pyproject.toml'
	@echo 'make .env          make the secrets for docker-compose.yml'

demo: .venv/.installed
	rm -rf .demo/primes
	mkdir -p .demo
	cp -R examples/primes .demo/primes
	@unset IDLEGRID_URL IDLEGRID_TOKEN; export IDLEGRID_HOME="$$PWD/.demo/home" PATH="$$PWD/$(BIN):$$PATH"; \
	trap 'idlegrid down' EXIT; trap 'exit 130' HUP INT TERM; \
	cd .demo/primes && echo 'idlegrid run --local workflow.yaml' && idlegrid run --local workflow.yaml && \
	echo '.demo/primes/summary.txt:' && cat summary.txt

test: .venv/.installed-for-development
	$(PYTEST) -m 'not slow' $(ARGS)

test-slow: .venv/.installed-for-development
	$(PYTEST) -m slow $(ARGS)

test-windows: .venv/.installed-for-development
	$(BIN)/python -m pytest tests/windows $(ARGS)

chaos: .venv/.installed-for-development
	$(BIN)/python -m tests.chaos $(ARGS)

bench: .venv/.installed-for-development .venv-peers/.installed
	$(BIN)/python -m tests.benchmarks $(ARGS)

scale: .venv/.installed-for-development
	$(BIN)/python -m tests.benchmarks.scale $(ARGS)

lint: .venv/.installed-for-development
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32 $(PORTABLE) $(WORKER)/installer/service_host.py
	$(BIN)/mypy --platform darwin --cache-dir .mypy_cache/darwin $(PORTABLE)
	$(BIN)/lint-imports

lock: .venv/.installed-for-development
	$(BIN)/uv pip compile --quiet --system-certs --universal --python-version 3.11 --no-header --no-annotate \
		--group dev --all-extras pyproject.toml -o requirements.lock

.env:
	$(FIND_PYTHON) infra/make_env.py

.venv/.created:
	$(FIND_PYTHON) -m venv .venv
	@touch $@

.venv/.installed: .venv/.created pyproject.toml requirements.lock
	$(PIP) --constraint requirements.lock --editable .
	@touch $@

.venv/.installed-for-development: .venv/.installed
	$(PIP) --requirement requirements.lock
	@touch $@

.venv-peers/.installed: tests/benchmarks/peers/requirements.txt
	$(FIND_PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@
