import random
import subprocess

from prometheus_client.parser import text_string_to_metric_families

from streameval.engine.results import ROW_KEY
from streameval.model.durations import MINUTE
from streameval.model.figures import FIGURES
from streameval.outputs import prometheus
from tests import feeding
from tests.needs import program

NOW = 1_799_073_000_000_000
AWKWARD = ['DE-LU "Q1"\\', "two\nlines", "{}é\\n"]


def results():
    engine = feeding.engine()
    for symbol in AWKWARD:
        prices = [(symbol, NOW + i * MINUTE, (i * 7 % 11) * 1e-7) for i in range(400)]
        forecasts = [(symbol, symbol, time, time + MINUTE, 1e14 / (time % 13 + 1)) for _, time, _ in prices]
        feeding.feed(
            engine, [*prices, ("flat", NOW, 0.0)], [*forecasts, ("flat", "m", NOW - 1, NOW, 1.0)], now=NOW * 2
        )
    return engine.results()


def render(found, figures=None):
    return b"".join(prometheus.Renderer(figures).render(found))


def samples(text):
    return [sample for family in text_string_to_metric_families(text.decode()) for sample in family.samples]


def test_every_defined_figure_parses_back_exactly_and_no_other():
    found = results()
    expected = {
        (figure.metric, *(row[label] for label in ROW_KEY)): row[key]
        for row in found.scores.to_dicts()
        for key, figure in FIGURES.items()
        if row[key] is not None
    }
    parsed = {
        (s.name, *(s.labels[label] for label in ROW_KEY)): s.value
        for s in samples(render(found))
        if "window" in s.labels
    }
    assert parsed == expected
    assert {key[1] for key in parsed} == {*AWKWARD, "flat"}
    assert ("streameval_mape_ratio", "flat", "m", "latest", "20") not in parsed


def test_promtool_accepts_it():
    check = subprocess.run(
        [program("promtool"), "check", "metrics"], input=render(results()), capture_output=True
    )
    assert check.returncode == 0, check.stderr


def test_figures_can_be_picked():
    names = {sample.name for sample in samples(render(results(), ["ds"])) if "window" in sample.labels}
    assert names == {"streameval_ds_ratio"}


def test_counters_start_at_zero():
    found = {(s.name, *s.labels.values()): s.value for s in samples(render(feeding.engine().results()))}
    assert found["streameval_records_total", "price"] == found["streameval_records_total", "forecast"] == 0


def test_text_that_is_kept_between_refreshes_is_never_stale(monkeypatch):
    monkeypatch.setattr(prometheus, "_BLOCK", 4)
    engine, renderer, chance = feeding.engine(), prometheus.Renderer(), random.Random(0)
    before, reused = [], 0
    for minute in range(40):
        symbol, time = chance.choice("ABCDEF"), NOW + minute * MINUTE
        forecast = symbol, chance.choice("mn"), time - MINUTE, time, chance.random()
        feeding.feed(engine, [(symbol, time, chance.random())], [forecast], now=NOW * 2)
        parts = renderer.render(engine.results())
        assert b"".join(parts) == render(engine.results())
        reused += len({id(part) for part in before if b"window=" in part} & set(map(id, parts)))
        before = parts
    assert reused
