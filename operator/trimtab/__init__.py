"""Trimtab decides where VMs and containers run.

The names in `__all__` and in `trimtab.plugin` are the public Python API. Everything else may change.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trimtab.model.usage import Candidate, Stats, UsageModel

__all__ = ["Candidate", "Stats", "UsageModel"]


def __getattr__(name: str) -> object:
    # Loaded on first use, so that the command line does not wait for numpy to print its help.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from trimtab.model import usage

    return getattr(usage, name)
