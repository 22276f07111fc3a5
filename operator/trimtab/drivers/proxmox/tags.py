"""Guests' tags as labels."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from trimtab.api.base import GROUP
from trimtab.api.driver import DriverMessage
from trimtab.drivers.naming import label_text
from trimtab.drivers.proxmox.listing import Guest
from trimtab.wording import listed

_PREFIX = f"tag.proxmox.{GROUP}"


def of(guest: Guest) -> list[str]:
    """In the guest's order, split as Proxmox does."""
    return list(dict.fromkeys(guest.tags.replace(";", " ").replace(",", " ").split()))


def labels(guest: Guest) -> dict[str, str]:
    return {f"{_PREFIX}/{text}": "true" for text in map(label_text, of(guest)) if text}


def warnings(guests: Iterable[Guest]) -> Iterator[DriverMessage]:
    by_label = defaultdict[str, list[str]](list)
    for tag in sorted({tag for guest in guests for tag in of(guest)}):
        by_label[label_text(tag)].append(tag)
    faults = [f"{tag} makes no label" for tag in by_label.pop("", ())]
    faults += [f"{listed(tags)} share the label {_PREFIX}/{text}" for text, tags in by_label.items() if len(tags) > 1]
    if faults:
        yield DriverMessage(
            reason="TagNotALabel",
            message=f"Selectors cannot tell some tags apart: {listed(faults)}. Rename them, with at most 63 letters, "
            "digits and inner `-`, `_` or `.`.",
        )
