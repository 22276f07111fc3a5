"""Digests are stored in objects and their names. If one of these literals changes, an upgrade changes those."""

from enum import StrEnum

import numpy as np
import pytest

from tests.support.builders import resource, vm, volume, workload
from trimtab.api.names import digest, generated_name
from trimtab.reconcile.workload_status import fingerprint


def test_fingerprints():
    demanding = vm("w", volumes=[volume("v", 9, skipSync=True)], nodes={"except": ["b"]}, nodeSelector={"a": "b"})
    assert [fingerprint(resource(body)) for body in (workload("w"), demanding)] == ["56aad789", "f6de004e"]


@pytest.mark.parametrize(
    ("identity", "expected"),
    [
        (("web", "uid", 1), "a20ea23e4c"),
        (("web", "Manual", 1700000000.5), "62ce4014fd"),
        (("apart-a", "rack", ["a", "b"]), "e7ea095a22"),
        (("Büro's",), "2388d318d4"),
    ],
)
def test_digests(identity, expected):
    assert digest(*identity) == expected


def test_a_name_does_not_depend_on_the_class_of_a_string_or_a_number():
    word = StrEnum("Word", {"MANUAL": "Manual"}).MANUAL
    assert generated_name("web", word, np.float64(1700000000.5)) == "web-62ce4014fd"
    with pytest.raises(TypeError):
        digest(resource(workload("w")))
