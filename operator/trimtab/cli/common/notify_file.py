"""The file that says where notifications go."""

from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from trimtab.wording import how_to_install, plain

if TYPE_CHECKING:
    from trimtab.controller.notifications.receivers import Receiver

_LARGEST = 1 << 16


class NotifyFile(NamedTuple):
    text: str
    receivers: list["Receiver"]


class NotifyFileType(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if ctx and ctx.resilient_parsing:
            return None
        if not find_spec("apprise"):
            self.fail(f"notifications need Apprise: {how_to_install('notify')}", param, ctx)
        parse_receivers = resolve_name("trimtab.controller.notifications.receivers:parse_receivers")
        try:
            with Path(value).open("rb") as file:
                data = file.read(_LARGEST + 1)
            if len(data) > _LARGEST:
                raise ValueError("it is too large for a file of Apprise URLs")
            return NotifyFile(text := data.decode(), parse_receivers(text))
        except OSError as error:  # The value is not shown, since it may be a URL.
            self.fail(f"it must name a file of Apprise URLs, and cannot be read ({error.strerror})", param, ctx)
        except UnicodeError:
            self.fail(f"{plain(value)}: it is not UTF-8 text", param, ctx)
        except ValueError as error:
            self.fail(f"{plain(value)}: {error}", param, ctx)
