"""Runs the Python examples of each page, in order, as one program."""

import re
from pathlib import Path

import pytest

import evospike as es

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"(?<!<!-- not run -->\n)```python\n(.*?)```", re.DOTALL)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for example in EXAMPLE.findall(page.read_text()):
        exec(compile(example, str(page), "exec"), namespace)


def test_the_reference_lists_every_public_name():
    listed = set(re.findall(r"`(?:es\.)?(\w+)`", (ROOT / "docs" / "reference.md").read_text()))
    public = {name for m in (es, es.tasks, es.metrics, es.plots) for name in m.__all__}
    assert {*public, *es._ESTIMATORS} == listed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
