# Every target sets up what it needs from uv.lock, with nothing but Python 3.11 or later.
PYTHON ?= python3
UV := .uv/bin/uv
RUN := $(UV) run --locked --python $(PYTHON)
PYTEST := $(RUN) --extra demo pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

.PHONY: demo test test-all lint bench

demo: $(UV)
	$(RUN) --no-dev --extra demo streameval demo

test: $(UV)
	$(PYTEST) -m "not slow"

test-all: $(UV)
	$(PYTEST)

lint: $(UV)
	$(RUN) --extra demo ruff check .
	$(RUN) --extra demo ruff format --check .
	$(RUN) --extra demo mypy
	$(RUN) --extra demo lint-imports --no-logo

bench: $(UV)
	$(RUN) --extra demo --group bench python -m benchmarks

$(UV):
	$(PYTHON) -m venv .uv
	.uv/bin/pip install --quiet uv==0.14.0
