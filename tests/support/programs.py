"""Programs that only tests need, from conda-forge through the sandbox's cache."""

from trimtab.sandbox import cache


def program(package, name=None, series=None):
    wanted = cache.Package(package, series)
    cache.ensure_installed([wanted])
    return wanted.prefix / "bin" / (name or package)
