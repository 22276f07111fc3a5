"""The pieces of Markdown that the pages share."""

import re
from collections.abc import Iterable, Sequence


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def prose(text: str) -> str:
    """Plain text on one line, with what Markdown would take for markup escaped. Code spans stay as they are."""
    return re.sub(r"(`[^`]*`)|[<*\[]", lambda found: found[1] or f"\\{found[0]}", " ".join(text.split()))


def codes(words: Iterable[str]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def fenced(language: str, text: str) -> str:
    return f"```{language}\n{text}\n```"
