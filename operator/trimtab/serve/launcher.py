"""`launcher.py PARENT_PID SIGNAL PROGRAM ARGUMENT...` becomes PROGRAM, which gets SIGNAL when its parent ends.

The kernel sends it, so there is no watchdog that could be killed too. This runs without site-packages.
"""

import ctypes
import os
import sys

_PR_SET_PDEATHSIG = 1

if __name__ == "__main__":
    parent, number, *argv = sys.argv[1:]
    if ctypes.CDLL(None, use_errno=True).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(int(number))) != 0:
        sys.exit(f"prctl: {os.strerror(ctypes.get_errno())}")
    if os.getppid() == int(parent):  # Otherwise it has ended already.
        os.execv(argv[0], argv)
