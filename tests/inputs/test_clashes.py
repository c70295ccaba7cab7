"""Rows that would replace one another: a stop from files, a note from messages, and silence for trades."""

import json
import random

import openpyxl
import polars as pl
import pytest

from streameval.inputs.messages import Decoder
from streameval.settings import from_keywords
from tests.inputs.reading import case, cures, decode, figures, message, prices, read, saved, stop
from tests.needs import shared_data

START = 1_710_288_000  # 2024-03-13
PRICES, FORECASTS = case("second-run")
RUNS = pl.read_csv(PRICES)


def as_workbook(frame):
    book = openpyxl.Workbook()
    for row in [frame.columns, *frame.rows()]:
        book.active.append(row)
    book.save("p.xlsx")
    return "p.xlsx"


def as_parquet(frame):
    frame.write_parquet("p.parquet")
    return "p.parquet"


FORMS = {
    "CSV": lambda frame: saved(frame.write_csv()),
    "with a symbol": lambda frame: saved(frame.with_columns(symbol=pl.lit("SA1")).write_csv()),
    "beside other columns": lambda frame: frame.with_row_index("n").with_columns(
        volume=pl.col("n") % 2, unit=1
    ),
    "workbook": as_workbook,
    "Parquet": as_parquet,
    "JSON Lines": lambda frame: saved(frame.write_ndjson()),
    "deeper in JSON": lambda frame: saved(
        frame.select("time", "price", run=pl.struct("INTERVENTION")).write_json()
    ),
    "a struct": lambda frame: frame.select("time", "price", run=pl.struct("INTERVENTION")),
    "pandas": lambda frame: frame.to_pandas(),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_second_run_stops_with_its_cure(form):
    source = FORMS[form](RUNS)
    said = stop(source, FORECASTS)
    assert 'INTERVENTION" ("0", "1")' in said
    assert figures(source, FORECASTS, **cures(said)[0]) == [(24, 1)]


def test_a_second_run_in_an_array_of_nested_json():
    source = saved(json.dumps({"data": {"rows": RUNS.to_dicts()}}))
    fields = {"price_fields": "time=data.rows[].time,price=data.rows[].price"}
    cure = cures(stop(source, FORECASTS, **fields))[0]
    assert cure == {"price_where": "data.rows[].INTERVENTION=0"}
    assert figures(source, FORECASTS, **fields, **cure) == [(24, 1)]


def test_a_comparison_on_the_column_lets_the_later_row_win():
    assert len(read(prices=PRICES, price_where="INTERVENTION>=0").prices) == 26


def test_one_file_of_two_areas_has_both_cures():
    rows = [
        f"2024-01-0{day},{area},{y},{y + miss}"
        for day in "123"
        for area, y, miss in [("N", 5, 1), ("S", 9, 2)]
    ]
    source = saved("\n".join(["time,area,actual,m", *rows]))
    price, forecast, symbol = cures(stop(source))
    assert figures(source, **price, **forecast) == [(3, 1)]
    assert figures(source, **symbol) == [(3, 1), (3, 2)]
    assert "area" in stop(source, price_where="area=N|S")


def test_two_columns_may_be_needed():
    frame = pl.concat(
        [RUNS.with_columns(area=pl.lit("N")), RUNS.with_columns(pl.col("price") + 7, area=pl.lit("S"))]
    )
    assert figures(frame, FORECASTS, **cures(stop(frame, FORECASTS))[0]) == [(24, 1)]


@pytest.mark.filterwarnings("ignore:100% of the forecasts")
def test_a_long_file_of_quantiles():
    rows = [
        f"2021-01-01T00:00Z,2021-01-01T01:00Z,0.{level},{value}"
        for level, value in [(1, 30), (5, 60), (9, 90)]
    ]
    inputs = (
        saved("time,price\n2021-01-01T01:00Z,60", "p.csv"),
        saved("\n".join(["issued,target,quantile,value", *rows])),
    )
    assert figures(*inputs, **cures(stop(*inputs))[0]) == [(1, 0)]


def test_an_hour_and_its_first_quarter():
    inputs = case("two-products")
    said = stop(*inputs)
    assert '("1h", "15m")' in said
    assert figures(*inputs, **cures(said)[0]) == [(1, 1)]
    assert figures(*inputs, price_where="MTU@length=900s") == [(1, 14)]


PRODUCTS = [
    {"deliveryStart": START + start * 60, "deliveryEnd": START + end * 60, "price": price}
    for start, end, price in [(0, 60, 80), (0, 15, 95), (15, 30, 85), (30, 45, 75), (45, 60, 65)]
]


def test_products_with_a_start_and_an_end():
    inputs = pl.DataFrame(PRODUCTS), pl.DataFrame({"target": [START], "value": [81]})
    fields = {"price_fields": "time=deliveryStart"}
    assert figures(*inputs, **fields, **cures(stop(*inputs, **fields))[0]) == [(1, 1)]
    [note] = decode(("prices/A", PRODUCTS), **fields).notes
    assert [row[2] for row in prices(decode(("prices/A", PRODUCTS), **fields, **cures(note)[0]))] == [80]


def trades(count, gap):
    """Only their side and their number tell tied ones apart."""
    chance, time, rows = random.Random(1), START, []
    while len(rows) < count:
        time += gap(chance)
        for side in ["buy", "sell"][: chance.randint(1, 2)]:
            rows.append({"id": len(rows), "time": time, "price": 100 + len(rows) / 100, "side": side})
    return rows


QUIET = {
    "irregular trades": trades(200, lambda chance: chance.randint(1, 9)),
    "trades in each second": [
        {"time": START + n // 5, "price": 100 + n, "side": "ab"[n % 2], "trade_id": n} for n in range(200)
    ],
    "a correction": [
        {"time": START + 3600 * hour, "price": 9 + n, "published": START + 4000 * n}
        for n, hour in enumerate([0, 1, 2, 3, 2])
    ],
    "equal prices": [{"time": START + 3600 * (n // 2), "price": n // 2 + 1, "run": n % 2} for n in range(20)],
}


@pytest.mark.parametrize("feed", QUIET)
def test_what_is_no_clash(feed):
    rows = QUIET[feed]
    assert len(read(prices=pl.DataFrame(rows)).prices) == len(rows)
    decoder = Decoder(from_keywords("run"))
    assert not [note for row in rows for note in decoder.decode([message("prices/A", row)]).notes]


def test_a_second_run_is_found_among_the_trades_of_another_symbol():
    hourly = RUNS.with_columns(pl.col("time").str.to_datetime().dt.epoch("s"), symbol=pl.lit("SA1"))
    traded = pl.DataFrame(QUIET["irregular trades"]).with_columns(symbol=pl.lit("IBM"))
    assert "INTERVENTION" in stop(pl.concat([hourly, traded], how="diagonal_relaxed"), FORECASTS)


def test_real_trades_pass():
    frame = pl.read_csv(shared_data("ibm-prices.csv")).with_columns(venue=pl.int_range(pl.len()) % 3)
    assert len(read(prices=frame).prices) == 57_674


def test_the_repeated_hour_is_no_clash_even_with_no_zone():
    batch = read(prices=case("hour-ending")[0], date_order="mdy")
    assert (len(batch.prices), batch.refusals) == (5, [])


@pytest.mark.parametrize("size", [1, 5, 100])
def test_messages_are_reported_once_in_any_batching(size):
    records = [{"data": row} for row in RUNS.to_dicts()]
    settings = {"price_fields": "time=data.time,price=data.price", "timezone": "UTC"}
    decoder, messages = (
        Decoder(from_keywords("run", **settings)),
        [message("prices/A", each) for each in records],
    )
    batches = [decoder.decode(messages[at : at + size]) for at in range(0, len(messages), size)]
    [note] = [note for batch in batches for note in batch.notes]
    assert note.startswith("prices/A: ")
    assert sum(len(batch.prices) for batch in batches) == 26
    cured = decode(*(("prices/A", each) for each in records), **settings, **cures(note)[0])
    assert ([row[2] for row in prices(cured)], cured.notes) == (list(range(50, 74)), [])


def test_the_cure_keeps_the_symbols_that_lack_the_key():
    sent = [("prices/A", {"time": START + 300 * step, "price": 7}) for step in range(30)]
    sent += [
        ("prices/N", {"time": START + 300 * step, "price": 50 + 20 * run, "INTERVENTION": run})
        for step in range(6)
        for run in (0, 1)
    ]
    [note] = decode(*sent).notes
    assert '"INTERVENTION" ("0", "1")' in note
    cured = decode(*sent, **cures(note)[0])
    assert (sorted(row[2] for row in prices(cured)), cured.notes) == ([7] * 30 + [50] * 6, [])


def test_a_blank_that_clashes_is_a_value_to_keep():
    source = saved(RUNS.with_columns(pl.col("INTERVENTION").replace(0, None)).write_csv())
    assert figures(source, FORECASTS, **cures(stop(source, FORECASTS))[0]) == [(24, 1)]


def test_quantiles_in_one_message_are_reported():
    body = [
        {"issued": START, "horizon": "1h", "level": level, "value": level * 100} for level in (0.1, 0.5, 0.9)
    ]
    [note] = decode(("forecasts/A/m", body)).notes
    assert decode(("forecasts/A/m", body), **cures(note)[0]).forecasts["value"].to_list() == [50]
