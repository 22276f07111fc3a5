"""The manual's pages, and the examples in them."""

import re
import shlex
from dataclasses import dataclass
from textwrap import dedent

from tests.support.shared import ROOT

DOCS = ROOT / "docs"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(DOCS.rglob("*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)


@dataclass
class Example:
    pipeline: list[list[str]]  # the words of each program
    output: str | None = None  # what a transcript shows after it
    stdin: str | None = None

    def __str__(self):
        return " | ".join(map(" ".join, self.pipeline))


def pipeline_of(line):
    """Leaves out comments, redirections and `&`. Of `source <(...)`, it takes what is inside."""
    lexer = shlex.shlex(re.sub(r"^source <\((.*)\)$", r"\1", line), posix=True, punctuation_chars="|>&")
    lexer.whitespace_split = True
    programs = [[]]
    for word in lexer:
        if word in (">", "&"):
            break
        if word == "|":
            programs.append([])
        else:
            programs[-1].append(word)
    return [words[1:] if words[:2] == ["kubectl", "trimtab"] else words for words in programs if words]


def examples(text):
    """The commands of code blocks, in order. A manifest stands for applying it."""
    for language, block in FENCE.findall(text):
        block = dedent(block).replace("\\\n", "")
        if language == "sh":
            yield from (Example(pipeline) for line in block.splitlines() if (pipeline := pipeline_of(line)))
        elif language == "yaml":
            yield Example([["kubectl", "apply", "-f", "-"]], stdin=block)
        elif block.startswith("$ "):
            for entry in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
                line, _, output = entry.partition("\n")
                yield Example(pipeline_of(line), output)


def mentions(text):
    """The commands that running text and tables name."""
    for span in re.findall(r"`([^`]+)`", FENCE.sub("", text)):
        if re.search(r"(^|^kubectl |<\(|\| )trimtab\s", span):
            yield Example(pipeline_of(span.replace("\\|", "|")))
