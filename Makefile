NETLAPSE := target/release/netlapse
VENV := .venv/bin
RELEASE := b619510
RELEASED ?= target/$(RELEASE)/netlapse

# rustup's folder is often missing from the PATH of a shell that is not a login shell.
export PATH := $(PATH):$(HOME)/.cargo/bin

.PHONY: build kernel wheel demo test lint format bench validate upgrade clean
.PHONY: setup-demo setup-test setup-bench

# Set-up must precede building, and each step uses every core anyway.
.NOTPARALLEL:

# netlapse-mpi is built only where there is Open MPI.
build:
	cargo build --release --locked $$($${MPICC:-mpicc} --showme:link >/dev/null 2>&1 && echo --workspace)

kernel: build
	$(NETLAPSE) kernel

wheel: kernel .venv/installed
	NETLAPSE_WHEEL_PROGRAM=$(NETLAPSE) NETLAPSE_WHEEL_KERNEL="$$($(NETLAPSE) kernel)" \
		$(VENV)/hatchling build --target wheel --directory target/wheels

demo: setup-demo build
	$(NETLAPSE) run examples/congestion.yaml

test: setup-test lint build
	cargo test --workspace --locked
	$(NETLAPSE) kernel
	$(VENV)/pytest --numprocesses 2

upgrade: setup-test kernel .venv/installed $(RELEASED)
	RELEASED="$(RELEASED)" $(VENV)/pytest tests/upgrade.py --timeout 3600 $(ARGS)

target/$(RELEASE)/netlapse:
	scripts/build-release $(RELEASE) $(@D)

lint: .venv/installed
	cargo fmt --all --check
	$(VENV)/ruff check
	$(VENV)/ruff format --check
	$(VENV)/mypy
	cargo clippy --workspace --all-targets --locked -- -D warnings

format: .venv/installed
	cargo fmt --all
	$(VENV)/ruff format

bench: .venv/installed
bench validate: setup-bench kernel
	python3 -m $@ $(ARGS)

setup-demo setup-test setup-bench: setup-%:
	@scripts/setup build $*

.venv/installed: scripts/requirements.txt
	python3 -m venv --clear .venv
	$(VENV)/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

clean:
	cargo clean
	rm -rf .venv .mypy_cache .pytest_cache .ruff_cache
