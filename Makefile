PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# Tests and benchmarks start hundreds of processes, each of which would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-unit test-long test-cluster lint generate bench faults lab soak

# libvirt-python is compiled against libvirt's headers, so it comes only where they are.
EXTRAS := dev$(shell pkg-config --exists libvirt 2>/dev/null && echo ,libvirt)

install: $(VENV)/.installed-$(EXTRAS)

$(VENV)/.installed-$(EXTRAS): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[$(EXTRAS)]'
	touch $@

# `make demo KEEP=1` leaves the sandbox and the operator up for exploring with kubectl.
demo: install
	$(BIN)/trimtab demo $(if $(KEEP),--keep)

# Four at once, since much of a live test is waiting.
test: install
	$(BIN)/pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder -m "not slow"

# What `make test` leaves out: further seeds, sizes and variants.
test-long: install
	$(BIN)/pytest --numprocesses auto --dist worksteal -m slow

# Those that start no server and download nothing.
test-unit: install
	$(BIN)/pytest --numprocesses auto --dist worksteal -m "not live and not slow"

# The image, the chart under a real kubelet, and Argo CD. It needs root, and tests/install/cluster/packages.txt.
test-cluster: install
	$(BIN)/python -m tests.install.cluster

# The long fault run: `make faults SEED=7 MIGRATIONS=5000`.
faults: install
	$(BIN)/python -m tests.faults $(if $(SEED),--seed $(SEED)) $(if $(MIGRATIONS),--migrations $(MIGRATIONS))

# Three real libvirt hosts, balanced and drained. These two need root, and the packages in tests/lab/packages.txt.
lab: install
	$(BIN)/python -m tests.lab show $(if $(KEEP),--keep)

soak: install
	$(BIN)/python -m tests.lab soak $(if $(SEED),--seed $(SEED)) $(if $(MIGRATIONS),--migrations $(MIGRATIONS))

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

generate: install
	$(BIN)/trimtab crds --directory crds
	$(BIN)/trimtab crds --reference > docs/reference/fields.md
	$(BIN)/python manifests/generate.py
	$(BIN)/python -m docs.generate docs/reference

# All take over an hour. For some: `make bench BENCHMARKS="best_move live.placing"`.
BENCHMARKS ?= best_move planners growth plan_command pinning gpu_pool drains maintenance large_rules balance week forecast \
	live.placing live.operators live.large_pool live.serve_idle

bench: install
	$(BIN)/pip install --quiet --editable '.[bench]'
	set -e; for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name; done
