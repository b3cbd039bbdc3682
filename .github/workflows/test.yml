name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - name: Cache the guest kernel
        uses: actions/cache@v4
        with:
          path: ~/.cache/netlapse/kernel-*/
          key: kernel-${{ hashFiles('kernel/**', 'crates/kernel/src/**') }}
      - name: Cache Rust's builds
        uses: actions/cache@v4
        with:
          path: |
            ~/.cargo/registry
            target/debug
            target/release
          key: cargo-${{ hashFiles('Cargo.lock') }}
          restore-keys: cargo-
      - name: Allow the namespaces in which gateways and ranks are tested
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: make test
      - run: make wheel
      - name: Run an example from the wheel, outside the checkout
        working-directory: ${{ runner.temp }}
        env:
          NETLAPSE_CACHE: ${{ runner.temp }}/empty
        run: |
          python3 -m venv venv
          venv/bin/pip install "$GITHUB_WORKSPACE"/target/wheels/*.whl
          venv/bin/netlapse init
          venv/bin/netlapse run scenario.yaml
      - uses: actions/upload-artifact@v4
        with:
          name: wheel
          path: target/wheels/*.whl
          if-no-files-found: error
