UV_VERSION := 0.14.0
PYTHON ?= python3
UV_HOME := .tools/uv-$(UV_VERSION)
UV := $(UV_HOME)/bin/uv
BIN := .venv/bin
REFERENCE_SIGNER := SHA256:YgpAItpXa+YCAFABJOY+ore8mAWBgOOfpIynfkzV0qE

# These reach the shell as variables, never as text pasted into a command.
override REASON := $(value REASON)
export REASON KEY SIGNER JOBS TSA ONLY
WITH_KEY = $${KEY:+--key "$$KEY"}
WITH_SIGNER = $${SIGNER:+--signer "$$SIGNER"}
WITH_JOBS = $${JOBS:+--jobs "$$JOBS"}

.PHONY: setup sign verify-and-run verify pilot test lint bench
.NOTPARALLEL:

$(UV):
	$(PYTHON) -m venv $(UV_HOME)
	$(UV_HOME)/bin/python -m pip install --quiet uv==$(UV_VERSION)

setup: $(UV)
	@$(UV) sync --locked --quiet

sign: setup
	@if [ -n "$$REASON" ]; then $(BIN)/prereg amend -m "$$REASON" $(WITH_KEY); \
	else $(BIN)/prereg sign $(WITH_KEY); fi
	@if [ -n "$$TSA" ]; then $(BIN)/prereg timestamp --url "$$TSA"; fi

verify-and-run: setup
	@$(BIN)/prereg report --check-tools
	@$(BIN)/prereg run $(WITH_KEY) $(WITH_SIGNER) $(WITH_JOBS)
	@$(BIN)/prereg report $(WITH_KEY) $(WITH_SIGNER)

verify: setup
	@$(BIN)/prereg verify signatures/reference/report.pdf --signer "$${SIGNER:-$(REFERENCE_SIGNER)}"
	@if [ -e signatures/registration-001.json ]; then echo; $(BIN)/prereg verify $(WITH_KEY); fi

pilot: setup
	@$(BIN)/prereg pilot $(WITH_JOBS)

test: setup
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: $(UV)
	@$(UV) sync --locked --quiet --group bench
	@for name in $${ONLY:-fit replication evidence commands reconstruct}; do \
	  echo; echo "$$name"; $(BIN)/python "benchmarks/$$name.py" || exit; done
