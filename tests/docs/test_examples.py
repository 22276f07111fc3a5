"""The manual's examples work, and its links lead somewhere."""

import doctest
import re

import pytest

from tests.support.builders import node, plan_of, routes, workload
from tests.support.manual import DOCS, PAGES
from trimtab.manifests.loading import load

EXAMPLES = [(page, text) for page in PAGES for text in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)]


def test_the_library_example():
    result = doctest.testfile(str(DOCS / "reference/library.md"), module_relative=False)
    assert (result.failed, result.attempted > 0) == (0, True)


@pytest.mark.parametrize(("page", "text"), EXAMPLES, ids=[page.stem for page, _ in EXAMPLES])
def test_yaml_examples_are_valid(page, text, tmp_path):
    (tmp_path / "example.yaml").write_text(text)
    manifests = load([str(tmp_path)])
    assert manifests.origins
    assert [problem for problem in manifests.problems(0) if "there is no" not in problem] == []


def test_the_worked_example_of_steady():
    guests = [workload(f"w{size}", "a", size) for size in (32, 16, 4)]
    assert routes(plan_of(node("a"), node("b"), guests, workload("w12", "b", 12))) == [
        ("w16", "a", "b"),
        ("w4", "a", "b"),
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^a-z -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_index_lists_every_page():
    linked = {DOCS / path for path in re.findall(r"\]\(([^)#]+)", (DOCS / "README.md").read_text())}
    assert linked == set(DOCS.rglob("*.md")) - {DOCS / "README.md"}
