name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 1"  # The long tests, on Mondays.
  workflow_call:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0  # The upgrade test installs the last release from the history.
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/cache@v4
        with:
          path: ${{ runner.temp }}/cache
          key: downloads-${{ hashFiles('pyproject.toml', 'operator/trimtab/sandbox/binaries.py', 'tests/install/tools.py') }}
      # As root, .ci/run installs libvirt and QEMU, and requires the lab's tests to run.
      - name: Lint and test
        env:
          TARGET: ${{ github.event_name == 'schedule' && 'test-long' || 'test' }}
        run: |
          export XDG_CACHE_HOME="$RUNNER_TEMP/cache"
          mkdir -p "$XDG_CACHE_HOME"
          # Git and pip distrust another user's folders, and the steps that save and clean up do not run as root.
          trap 'sudo chown -R "$USER:" . "$XDG_CACHE_HOME"' EXIT
          sudo chown -R root: . "$XDG_CACHE_HOME"
          sudo --set-home --preserve-env=CI,XDG_CACHE_HOME env PYTHON="$(command -v python)" .ci/run "$TARGET"
