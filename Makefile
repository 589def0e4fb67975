UV_VERSION := 0.14.0
PYTHON ?= python3
UV_HOME := .tools/uv-$(UV_VERSION)
UV := $(UV_HOME)/bin/uv
BIN := .venv/bin
# Where every locked package has a wheel, which `make platforms` checks.
PYTHONS := 3.11 3.12 3.13 3.14
PLATFORMS := x86_64-manylinux_2_28 aarch64-manylinux_2_28 aarch64-apple-darwin
TARGETS := $(foreach platform,$(PLATFORMS),$(addprefix $(platform)/,$(PYTHONS)))
TARGETS += $(addprefix x86_64-apple-darwin/,3.11 3.12 3.13)
OLDEST_MACOS := 13.0
# uv takes an installed Python in this range, or else downloads one. Choose with `make setup UV_PYTHON=3.13`.
ifeq ($(shell uname -sm),Darwin x86_64)
UV_PYTHON ?= cpython>=3.11,<3.14
endif
UV_PYTHON ?= cpython>=3.11,<3.15
export UV_PYTHON
# The key of the reference's first registration, which no longer exists, and the key of its amendment.
REFERENCE_SIGNERS := SHA256:YgpAItpXa+YCAFABJOY+ore8mAWBgOOfpIynfkzV0qE SHA256:jcZxs3CAg0wZjMhobbE35tf3aWyp7ybLJ2H5C0u29b0
# The tests keep each PDF that they verify here, for `make test-page`.
RECORDED := build/pdfs
RECORD := -p browser.recording --record-pdfs=$(RECORDED)
# The tests start hundreds of interpreters, and each would compile this project again.
unexport PYTHONDONTWRITEBYTECODE

# These reach the shell as variables, never as text pasted into a command.
override REASON := $(value REASON)
export REASON KEY SIGNER JOBS TSA ONLY
WITH_KEY = $${KEY:+--key "$$KEY"}
WITH_SIGNER = $${SIGNER:+--signer "$$SIGNER"}
WITH_JOBS = $${JOBS:+--jobs "$$JOBS"}

.PHONY: packages setup platforms sign verify-and-run verify pilot page test test-slow test-page test-r test-manuscript test-quarto test-slurm lint bench
.NOTPARALLEL:

$(UV):
	$(PYTHON) -m venv $(UV_HOME)
	$(UV_HOME)/bin/python -m pip install --quiet uv==$(UV_VERSION)

packages: $(UV)
	@$(UV) sync --locked --quiet

# Pango, which only writing a PDF needs, goes into .venv if the system has none.
setup: packages
	@$(BIN)/python -m report.pango --check || $(UV) run --locked --quiet --extra pango python -m report.pango

platforms: packages
	@scratch=$$(mktemp -d) && trap 'rm -r "$$scratch"' EXIT && \
	$(UV) export --locked --quiet --all-extras --no-emit-project -o "$$scratch/pylock.toml" >/dev/null && \
	for target in $(TARGETS); do platform=$${target%/*}; python=$${target#*/}; \
	  MACOSX_DEPLOYMENT_TARGET=$(OLDEST_MACOS) $(UV) pip install --quiet --dry-run --offline --only-binary :all: \
	    --python $(BIN)/python --python-platform $$platform --python-version $$python \
	    --target "$$scratch/packages" -r "$$scratch/pylock.toml" \
	    || { echo "A wheel is missing for Python $$python on $$platform."; exit 1; }; \
	done; echo "Every package has a wheel for: $(TARGETS)"

sign: packages
	@if [ -n "$$REASON" ]; then $(BIN)/prereg amend -m "$$REASON" $(WITH_KEY); \
	else $(BIN)/prereg sign $(WITH_KEY); fi
	@if [ -n "$$TSA" ]; then $(BIN)/prereg timestamp --url "$$TSA"; fi

verify-and-run: setup
	@$(BIN)/prereg report --check-tools
	@$(BIN)/prereg run $(WITH_KEY) $(WITH_SIGNER) $(WITH_JOBS)
	@$(BIN)/prereg report $(WITH_KEY) $(WITH_SIGNER)

verify: packages
	@$(BIN)/prereg verify signatures/reference/report.pdf $(if $(value SIGNER),$(WITH_SIGNER),$(addprefix --signer ,$(REFERENCE_SIGNERS)))
	@if [ -e signatures/registration-001.json ]; then echo; $(BIN)/prereg verify $(WITH_KEY); fi

pilot: setup
	@$(BIN)/prereg pilot $(WITH_JOBS)

page/node_modules/.package-lock.json: page/package-lock.json
	npm ci --prefix page --ignore-scripts --no-audit --no-fund

# Needs Node.js 20.19 or later.
page: packages page/node_modules/.package-lock.json
	@$(BIN)/python page/libraries.py $(UV) build/page
	@node page/build.js build/page dist/verify.html

test: setup
	@rm -rf $(RECORDED)/test
	$(BIN)/pytest -q -n 2 --dist loadfile -m "not slow" $(RECORD)/test

test-slow: setup
	@rm -rf $(RECORDED)/slow
	$(BIN)/pytest -q -n 2 --dist loadfile -m slow $(RECORD)/slow

# Needs Chromium, on PATH or named in CHROMIUM. It is given each PDF that the last `make test test-slow` verified.
test-page: setup page
	@[ -d $(RECORDED)/test ] || $(MAKE) test
	@$(UV) sync --locked --quiet --group page
	$(BIN)/pytest -q -n 2 --dist loadfile $(addprefix tests/browser/,parity.py using.py certificates.py)

# Needs R, with testthat and lintr.
test-r:
	.ci/r-package

# Needs pdflatex (Debian's texlive-latex-recommended), pdftotext, pandoc, and R with rmarkdown.
test-manuscript: setup
	$(BIN)/pytest -q tests/manuscript/building.py -k "not quarto"

# Needs Quarto, R with rmarkdown, and a Python with Jupyter, on PATH or named in QUARTO_PYTHON.
test-quarto: setup
	$(BIN)/pytest -q tests/manuscript/building.py -k quarto

# Needs root, `make packages`, and Debian's slurmctld, slurmd, slurm-client and munge. It installs nothing.
test-slurm:
	$(BIN)/pytest -q -p no:cacheprovider tests/slurm/job_array.py

lint: packages
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: setup
	@$(UV) sync --locked --quiet --group bench
	@for name in $${ONLY:-fit replication evidence commands reconstruct r revision audit reporting}; do \
	  echo; echo "$$name"; $(BIN)/python "benchmarks/$$name.py" || exit; done
