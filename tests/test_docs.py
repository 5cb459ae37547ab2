"""Tests that the generated pages are current, and that links between files resolve."""

import re
import runpy

import pytest

from tests.support.commands import REPOSITORY_ROOT

MARKDOWN_PATHS = sorted(
    page_path
    for pattern in ("README.md", "CHANGELOG.md", "docs/**/*.md", "export/weights/**/*.md")
    for page_path in REPOSITORY_ROOT.glob(pattern)
)


def read_without_code_blocks(page_path):
    return re.sub(r"(?ms)^```.*?^```", "", page_path.read_text(encoding="utf-8"))


def list_anchors(page_path):
    """Return the anchors that GitHub generates for a page's headings."""
    headings = re.findall(r"(?m)^#+ (.+)", read_without_code_blocks(page_path))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def is_link_valid(page_path, link):
    relative_path, _, anchor = link.partition("#")
    target_path = page_path.parent / relative_path if relative_path else page_path
    return target_path.exists() and (not anchor or anchor in list_anchors(target_path))


def test_generated_reference_pages_are_current():
    generator = runpy.run_path(str(REPOSITORY_ROOT / "scripts/generate_reference.py"))
    for filename, expected_content in generator["render_pages"]().items():
        content = (REPOSITORY_ROOT / "docs/reference" / filename).read_text(encoding="utf-8")
        assert content == expected_content, (
            f"{filename} is out of date: run python scripts/generate_reference.py"
        )


@pytest.mark.parametrize(
    "page_path", MARKDOWN_PATHS, ids=lambda path: str(path.relative_to(REPOSITORY_ROOT))
)
def test_relative_links_and_anchors_resolve(page_path):
    links = re.findall(r'(?:\]\(|src=")([^)"\s]+)', read_without_code_blocks(page_path))
    relative_links = [link for link in links if not re.match(r"\w+:", link)]
    assert [link for link in relative_links if not is_link_valid(page_path, link)] == []
