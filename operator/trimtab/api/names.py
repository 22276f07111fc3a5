"""Names for the objects that the operator makes."""

import hashlib

_MAX_NAME = 63  # so that a name fits a label value
_HASH_LENGTH = 10


def digest(*identity: object) -> str:
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:_HASH_LENGTH]


def generated_name(prefix: str, *identity: object) -> str:
    """A DNS label that is the same for the same identity, so that a repeated create cannot make a second object."""
    return f"{prefix.replace('.', '-')[: _MAX_NAME - _HASH_LENGTH - 1].rstrip('-')}-{digest(prefix, *identity)}"
