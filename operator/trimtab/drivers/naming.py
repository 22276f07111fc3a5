"""From a platform's names to ones that Kubernetes takes."""

import re

from trimtab.api.base import is_name
from trimtab.api.names import generated_name


def object_name(hostname: str, otherwise: str = "host") -> str:
    """For names that differ in more than case and punctuation, as hosts' do."""
    labels = (re.sub(r"[^a-z0-9]+", "-", part).strip("-") for part in hostname.lower()[:253].split("."))
    return ".".join(filter(None, labels)) or otherwise


def distinct_name(text: str) -> str:
    """The text itself if it is a name. Otherwise a hash keeps it apart from others that look alike."""
    return text if is_name(text) else generated_name(object_name(text), text)


def label_text(text: str) -> str:
    """For a label's value, or its key after the prefix. Empty if nothing of it can be used."""
    return re.sub(r"[^-A-Za-z0-9_.]", "-", text).strip("-_.")[:63].rstrip("-_.")
