import subprocess
import sys
from datetime import timedelta

import pytest

from streameval.model.durations import HOUR, MINUTE, SECOND, format_duration, parse_duration
from streameval.model.errors import UserError
from streameval.settings import from_command_line, from_keywords


def config(tmp_path, text):
    path = tmp_path / "settings.toml"
    path.write_text(text)
    return path


def test_a_flag_beats_a_variable_which_beats_the_file(tmp_path, monkeypatch):
    path = config(tmp_path, 'windows = [50, "today"]\nmax-price-age = "1h"\nlateness = "1h"\nturn_span = 3')
    monkeypatch.setenv("STREAMEVAL_LATENESS", "2m")
    monkeypatch.setenv("STREAMEVAL_TURN_SPAN", "4")
    settings = from_command_line("run", {"turn_span": "5", "lateness": None}, path)
    assert (settings.windows, settings.max_price_age) == (("50", "today"), HOUR)
    assert (settings.lateness, settings.turn_span) == (2 * MINUTE, 5)


def test_toml_tables_and_python_values_equal_flags(tmp_path):
    path = config(
        tmp_path, 'average = "30m"\n[price_fields]\ntime = "data.T"\n[price_where]\ndata.k.x = true'
    )
    flags = {"average": "30m", "price_fields": "time=data.T", "price_where": "data.k.x=true"}
    python = from_keywords(
        "score",
        average=timedelta(minutes=30),
        price_fields={"time": "data.T"},
        price_where={"data.k.x": True},
    )
    assert from_command_line("score", {}, path) == from_command_line("score", flags, None) == python


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('[mqtt]\nwindows = "20"', r"\[mqtt\].*windows"),
        ('[price_fields]\ntime = "t"\nwindows = "20"', "windows"),
        ('window = "20"', "window .*did you mean windows"),
        ('windows = "20,all"', "--windows"),
        ('windows = "0"', "windows .*'0'"),
        ("lateness = 10", "lateness .*'10' is not a duration"),
        ('horizons = "1m,60s"', "horizons .*twice"),
        ('timezone = "Mars/Base"', "timezone .*Mars/Base"),
        ('figures = "rsme"', "figures .*rsme"),
        ("windows = ", "settings.toml"),
    ],
)
def test_a_bad_file_is_named(tmp_path, text, named):
    with pytest.raises(UserError, match=named):
        from_command_line("run", {}, config(tmp_path, text))


def test_an_unknown_variable_stops_the_start_unless_kubernetes_set_it(monkeypatch):
    for name in ("SERVICE_HOST", "PORT", "PORT_10477_TCP_ADDR", "SERVICE_PORT_HTTP"):
        monkeypatch.setenv(f"STREAMEVAL_{name}", "x")
    from_command_line("run", {}, None)
    monkeypatch.setenv("STREAMEVAL_WINDOW", "20")
    with pytest.raises(UserError, match="STREAMEVAL_WINDOW is not a setting"):
        from_command_line("run", {}, None)


@pytest.mark.parametrize(
    ("text", "microseconds"),
    [("1h30m", 90 * MINUTE), ("1.5H", 90 * MINUTE), ("-15min", -15 * MINUTE), ("250ms", SECOND // 4)],
)
def test_durations(text, microseconds):
    assert parse_duration(text) == parse_duration(format_duration(microseconds)) == microseconds


@pytest.mark.parametrize("text", ["", "5", "1M", "m", "1h 5", "--1s", "99999999d"])
def test_bad_durations(text):
    with pytest.raises(ValueError, match=repr(text)):
        parse_duration(text)


def test_help_loads_nothing_heavy():
    heavy = {"polars", "numpy", "aiohttp", "plotly", "rich"}
    code = f"import sys, streameval.commands.cli; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('[markets.de]\nsymbols = "DE*"\naverge = "1h"', r"averge of \[markets.de\].*did you mean average"),
        ('[markets.de]\nsymbols = "DE*"\nstamp = "middle"', r"stamp of \[markets.de\]: 'middle'"),
        ('[markets.de]\nsymbols = "DE*"\nmax_series = 5', "holds for all markets"),
        ('[markets.de]\nsymbols = "DE*"\nwindows = "all"', "--windows"),
        ('[markets.de]\naverage = "1h"', "needs symbols"),
        ('[markets.default]\nsymbols = "DE*"', "cannot name a market"),
        ('[markets]\nsymbols = "DE*"', "a table of its own"),
        (
            '[markets.a]\nprice_topic = "p/{symbol}"\n[markets.b]\nprice_topic = "p/{symbol}"',
            "a and b both claim",
        ),
    ],
)
def test_a_bad_market_is_named(tmp_path, text, named):
    with pytest.raises(UserError, match=named):
        from_command_line("run", {}, config(tmp_path, text))


@pytest.mark.parametrize(("value", "port"), [("23001", 23001), ("tcp://10.0.0.1:1883", 1883)])
def test_the_demos_port_is_heeded_unless_kubernetes_set_it(monkeypatch, value, port):
    monkeypatch.setenv("STREAMEVAL_BROKER_PORT", value)
    assert from_command_line("demo", {}, None).broker_port == port
