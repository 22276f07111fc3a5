"""Seeds for tests on random input."""

import pytest


def seed_range(count, quick):
    """`range(count)` as parameters. `make test` runs the first `quick`, and `make test-long` the rest."""
    return [pytest.param(seed, marks=[pytest.mark.slow] * (seed >= quick)) for seed in range(count)]
