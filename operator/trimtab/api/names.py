"""Names for the objects that the operator makes."""

import hashlib
import json

_MAX_NAME = 63  # so that a name fits a label value
_HASH_LENGTH = 10

Plain = str | float | list[str]


def digest(*identity: Plain) -> str:
    """A short hash. It is stored, so it must not depend on any class's repr: JSON turns enums and numpy floats into
    built-in types."""
    plain = tuple(json.loads(json.dumps(identity)))
    return hashlib.sha256(repr(plain).encode()).hexdigest()[:_HASH_LENGTH]


def generated_name(prefix: str, *identity: Plain) -> str:
    """A DNS label that is the same for the same identity, so that a repeated create cannot make a second object."""
    return f"{prefix.replace('.', '-')[: _MAX_NAME - _HASH_LENGTH - 1].rstrip('-')}-{digest(prefix, *identity)}"
