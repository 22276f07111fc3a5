"""The systemd unit, and speaking to systemd."""

import os
import re
import shlex
import socket
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from trimtab.serve.errors import ServeError

UNIT = "trimtab"


def render_unit(system: bool, argv: Sequence[str], environment: Mapping[str, str], writable: Sequence[Path]) -> str:
    """The shipped unit, with these in place of its own."""
    text = files(__package__).joinpath(f"{UNIT}.service").read_text()
    values = {
        "ExecStart": _words(argv).replace("$", "$$"),
        "Environment": _words(f"{name}={value}" for name, value in environment.items()),
        "ExecStartPre": "+/bin/mkdir -p " + _words(map(str, writable)).replace("$", "$$"),
        # Without the minus, a missing folder would fail even the command that makes it.
        "ReadWritePaths": _words(f"-{path}" for path in writable),
        "WantedBy": "multi-user.target" if system else "default.target",
    }
    if not system:  # A user's manager has no network target either.
        text = re.sub(r"^# System unit only.*?\n(?=\n)|^\w+=network-online.target\n", "", text, flags=re.M | re.S)
    return re.sub(r"^(\w+)=(.*)$", lambda line: f"{line[1]}={values.get(line[1], line[2])}", text, flags=re.M)


def _words(words: Iterable[str]) -> str:
    quoted = []
    for word in words:
        if not word.isprintable():
            raise ServeError(f"{word!r} cannot go into a systemd unit: choose a path without control characters")
        escaped = word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
        quoted.append(escaped if re.fullmatch(r"[\w/.:=@+-]+", word) else f'"{escaped}"')
    return " ".join(quoted)


@dataclass(frozen=True)
class Manager:
    """The system's service manager, or this user's."""

    system: bool

    def command(self, program: str, *words: str) -> list[str]:
        return [program, *([] if self.system else ["--user"]), *words]

    @property
    def activation(self) -> list[list[str]]:
        return [self.command("systemctl", *words) for words in (["daemon-reload"], ["enable", UNIT], ["restart", UNIT])]

    def check(self) -> None:
        succeeded, output = run(self.command("systemctl", "show", "--property=Version"))
        if not (succeeded and "Version=" in output):
            login = "" if self.system else "Log in as this user, by ssh and not su, or run this as root. "
            raise ServeError(
                f"systemd cannot be reached ({' '.join(output.split())}), so nothing was installed.\n"
                f"{login}Without systemd, have your init system run `trimtab serve`; --dry-run prints its config file."
            )

    def activate(self) -> None:
        """Return once `serve` is up."""
        for argv in self.activation:
            succeeded, output = run(argv)
            if not succeeded:
                _, log = run(self.command("journalctl", "--unit", UNIT, "--lines=15", "--output=cat", "--no-pager"))
                raise ServeError(f"`{shlex.join(argv)}` failed: {output}\nThe unit's log ends:\n{log}")


def run(argv: Sequence[str]) -> tuple[bool, str]:
    """Whether it succeeded, and what it printed."""
    try:
        result = subprocess.run(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
    except OSError as error:
        return False, f"{argv[0]}: {error.strerror}"
    return result.returncode == 0, result.stdout.strip()


def notify_ready() -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto(b"READY=1", f"\0{address[1:]}" if address.startswith("@") else address)
