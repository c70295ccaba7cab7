"""The docs stay true to the code."""

import re

import pytest

from docs import settings_page
from streameval.model.figures import FIGURES
from streameval.settings import from_command_line
from tests.needs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_settings_page_is_up_to_date():
    assert settings_page.PAGE.read_text() == settings_page.page(), "run python -m docs.settings_page"


def test_its_example_file_loads(tmp_path):
    path = tmp_path / "example.toml"
    path.write_text(re.search(r"```toml\n(.*?)```", settings_page.PAGE.read_text(), re.S)[1])
    assert from_command_line("run", {}, path).windows == ("96", "today", "7d")


def test_every_figure_is_defined():
    text = (ROOT / "docs" / "figures.md").read_text()
    assert [key for key in FIGURES if f"`{key}`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
