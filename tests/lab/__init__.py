"""Real libvirt hosts on one machine, for the tests, `make lab` and the soak run."""

import importlib.util
import os
import shutil

_PROGRAMS = ("libvirtd", "qemu-system-x86_64", "qemu-nbd", "ip", "unshare")


def lacking(hosts=True):
    """Why the lab cannot run here, or None. Without `hosts`, only the library is needed."""
    if not importlib.util.find_spec("libvirt"):
        return "the lab needs libvirt-python: install the packages in tests/lab/packages.txt, and run `make install`"
    if not hosts:
        return None
    if missing := [name for name in _PROGRAMS if not shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")]:
        return f"the lab needs {', '.join(missing)}: install the packages in tests/lab/packages.txt"
    return None if os.geteuid() == 0 else "the lab needs root, for its namespaces"
