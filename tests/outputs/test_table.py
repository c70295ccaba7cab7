import pytest
from rich.cells import cell_len

from streameval.outputs.table import Column, table


def column(title, *texts, left=False):
    return Column(title, [(text, "") for text in texts], left)


NAMES = [
    column("Symbol", "DE-LU", "DE-LU", "東京", left=True),
    column(
        "Model", "gradient-boosting-with-weather-v1", "gradient-boosting-with-weather-v2", "ar", left=True
    ),
]
FIGURES = [column(f"Figure\n{number}", f"{number},234.5", f"{number}.25%", "–") for number in range(1, 5)]
SPARE = [column("Spare", "111", "222", "333")]


def lines(width):
    return [line.plain for line in table(NAMES, FIGURES, SPARE, width)]


@pytest.mark.parametrize("width", range(24, 100, 3))
def test_it_fits_and_no_figure_is_cut(width):
    assert max(map(cell_len, lines(width))) <= width
    words = " ".join(lines(width)).split()
    assert {text for figure in FIGURES for text, _ in figure.cells} <= set(words)
    assert {word[-2:] for word in words if word.startswith("grad")} == {"v1", "v2"}


def test_what_gives_way_first():
    assert lines(90)[1].split() == ["Symbol", "Model", "1", "2", "3", "4", "Spare"]
    assert lines(80)[1].split() == ["Symbol", "Model", "1", "2", "3", "4"]
    assert [line for line in lines(66) if line.startswith("Symbol")] == ["Symbol DE-LU", "Symbol 東京"]
    assert "…" in lines(50)[3]
