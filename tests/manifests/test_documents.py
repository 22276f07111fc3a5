"""From bytes to documents. Limits and syntax errors are tested through `trimtab plan`."""

import io
import json

import pytest

from trimtab.manifests.documents import InputError, read_documents

FIRST, SECOND = {"name": "Büro → 東京 \U0001f600"}, {"size": 2}
YAML = f"# {'═' * 40}\nname: {FIRST['name']}\n---\nsize: 2\n"
JSON = f"\n{json.dumps(FIRST)}\n\n{json.dumps(SECOND, indent=2)}\n"


@pytest.fixture(params=["file", "stdin"])
def read(request, tmp_path, monkeypatch):
    """Each document with its line."""

    def read(data):
        (tmp_path / "saved").write_bytes(data)
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
        found = read_documents(["-" if request.param == "stdin" else str(tmp_path / "saved")])
        return [(int(origin.rpartition(":")[2]), document) for origin, document in found]

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("text", [YAML, JSON], ids=["yaml", "json"])
def test_files_as_people_save_them(read, encoding, text):
    for saved in (text, f"\ufeff{text}", "\ufeff" + text.replace("\n", "\r\n"), f"{text}\x1a\0\0"):
        assert read(saved.encode(encoding)) == [(2, FIRST), (4, SECOND)]


def test_json_values_on_one_line(read):
    assert read(b'{"a": 1}{"a": 2} [3]') == [(1, {"a": 1}), (1, {"a": 2}), (1, [3])]


def test_yaml_that_begins_like_json(read):
    assert read(b'{"a": 1}\n---\n{a: 2}') == [(1, {"a": 1}), (3, {"a": 2})]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("a: 1\nb: Büro\n".encode("cp1252"), ":2: not text in UTF-8 or UTF-16, at the byte 0xfc; save it as UTF-8"),
        (b"\xef\xbb\xbfa:\n\xfc", ":2: not text in UTF-8 or UTF-16, at the byte 0xfc"),
        ("a: 1\nb: 2\n".encode("utf-16")[:-1], ":2: not text"),
        ("ü: 1\nb: \x1b[0m\n".encode(), r":2: not text: it has the control character U\+001B"),
        ('{"a": 1}\n{"b":\n"\x9f"}'.encode(), r":3: not text: it has the control character U\+009F"),
    ],
)
def test_what_is_not_text_is_named_by_its_line(read, data, message):
    with pytest.raises(InputError, match=message):
        read(data)
