"""The text of a file or of standard input, however it is compressed and encoded."""

import gzip
import io
import sys
import zlib
from pathlib import Path

import charset_normalizer

from trimtab.traces.reading import MAX_BYTES, TraceError

# Excel's CSV is cp1252. Latin-1 has a character for every byte, so there is always a match.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive or a workbook",
    b"\xd0\xcf\x11\xe0": "a workbook",
    b"\xfd7zXZ": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"BZh9": "compressed with bzip2",
    b"\x1f\x8b": "compressed with gzip twice",
}


def read_text(path: str) -> tuple[str, str]:
    """What to call the file in messages, and its text with `\\n` for line ends. `-` is standard input."""
    label = "<stdin>" if path == "-" else path
    try:
        if path == "-":
            data = sys.stdin.buffer.read(MAX_BYTES + 1)
        else:
            with Path(path).open("rb") as stream:
                data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise TraceError(f"{label}: {error.strerror}") from error
    if data.startswith(b"\x1f\x8b") and len(data) <= MAX_BYTES:
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise TraceError(f"{label}: is a damaged gzip file: {error}") from error
    if len(data) > MAX_BYTES:
        raise TraceError(f"{label}: is larger than the limit of {MAX_BYTES >> 20} MiB, uncompressed")
    for magic, what in _OTHER_FORMATS.items():
        if data.startswith(magic):
            raise TraceError(f"{label}: is {what}; give CSV or JSON, plain or compressed with gzip")
    # With no sample to score, the first encoding that fits wins. The scores take some short UTF-8 tables for cp1252.
    text = str(
        charset_normalizer.from_bytes(
            data, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False
        ).best()
    )
    # `cat` leaves byte-order marks between files, UTF-16 without one reads as text with NULs, and DOS adds Ctrl-Z.
    text = text.replace("\ufeff", "").replace("\0", "").rstrip("\x1a")
    return label, text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
