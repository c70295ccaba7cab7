"""Files as tools, spreadsheets and people save them."""

import gzip
import json
import zipfile
from datetime import datetime, timedelta

import openpyxl
import polars as pl
import pytest

from streameval.inputs.files import json_files
from streameval.model.errors import UserError
from tests.inputs.reading import HOUR, MINUTE, at, forecasts, prices, read, refused, saved

NAMES = ["time", "actual", "arima"]
ROWS = [
    (datetime(2024, 3, 12, 12), 1234.5, 1230.25),
    (datetime(2024, 3, 13, 0), -2.75, 0.0),
    (datetime(2024, 3, 13, 9, 30), 1234567.0, 0.125),
    (datetime(2024, 3, 13, 21, 5), 0.0, -1999.5),
]
RECORDS = [dict(zip(NAMES, (str(time), *values), strict=True)) for time, *values in ROWS]
NOON = at("2024-03-12T12:00")


def table(time="{}", number=str, mark=",", names=NAMES, rows=ROWS, end="\n"):
    cells = [[time.format(when, when + timedelta(hours=1)), *map(number, values)] for when, *values in rows]
    return "".join(mark.join(row) + end for row in [names, *cells] if row)


def german(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


def assert_clean(batch, model="arima"):
    assert sorted(prices(batch)) == [("default", at(str(time)), actual) for time, actual, _ in ROWS]
    assert sorted(forecasts(batch)) == [
        ("default", model, None, at(str(time)), value) for time, _, value in ROWS
    ]
    assert not batch.refusals


FORMS = {
    "clean": table(),
    "byte-order mark": "\ufeff" + table(),
    "CRLF": table(end="\r\n"),
    "CR": table(end="\r"),
    "no last line end": table().rstrip(),
    "tabs": table(mark="\t"),
    "bars": table(mark="|"),
    "padded": table(mark=", ", number='"{}"'.format),
    "delimiter at the end": table(end=",\n"),
    "semicolons": table(mark=";"),
    "decimal commas": table(mark=";", number=lambda number: str(number).replace(".", ",")),
    "German thousands": table(mark=";", number=german),
    "English thousands": table(number='"{:,}"'.format),
    "French thousands": table(mark=";", number=lambda number: german(number).replace(".", "\u202f")),
    "Swiss thousands": table(mark=";", number=lambda number: f"{number:,}".replace(",", "'")),
    "accounting": table(number=lambda number: f"(${-number})" if number < 0 else f"${number}"),
    "Excel's hint": "sep=;\n" + table(mark=";"),
    "titles": "Backtest, March 2024\nExported,2024-03-14\n\n" + table(),
    "empty rows": table(end="\n\n,,\n"),
    "newest first": table(rows=ROWS[::-1]),
    "day first": table("{:%d/%m/%Y %H:%M}"),
    "month first": table("{:%m/%d/%Y %H:%M}"),
    "dots and a short year": table("{:%d.%m.%y %H:%M}"),
    "month names": table('"{:%b %d, %Y %H:%M}"'),
    "AM and PM": table("{:%m/%d/%Y %I:%M:%S %p}"),
    "compact": table("{:%Y%m%d%H%M}"),
    "date and time": table("{0:%Y-%m-%d},{0:%H:%M}", names=["Date", "Time", *NAMES[1:]]),
    "interval": table("{:%d.%m.%Y %H:%M} - {:%d.%m.%Y %H:%M}", names=["MTU", *NAMES[1:]]),
    "unnamed time": table(names=["", *NAMES[1:]]),
    "gzip": gzip.compress(table().encode()),
    "JSON Lines": "\n".join(map(json.dumps, RECORDS)),
    "JSON array": json.dumps(RECORDS, indent=1),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_reads_as_its_clean_twin(form):
    assert_clean(read(saved(FORMS[form])))


@pytest.mark.parametrize("pad", ["", " "], ids=["as ISO has it", "padded"])
def test_a_column_may_write_each_time_in_its_own_way(pad):
    written = [
        f"2024-03-12{between}12:00{seconds}{offset}"
        for between in "T "
        for seconds in ("", ":07", ":07.5", ":07.125", ":07.000125")
        for offset in ("Z", "+01:00", "-0330")
    ]
    batch = read(prices=saved("time,price\n" + "".join(f"{pad}{time},1\n" for time in written)))
    assert batch.prices["time"].to_list() == list(map(at, written))


@pytest.mark.parametrize(
    "date",
    ["13 Sept 2024", "13-SEP-24", "13Sep2024", "Friday 13th September 2024", "Sep. 13 24", "2024-Sep-13"],
)
def test_names_of_months(date):
    assert prices(read(prices=saved(f"time,price\n{date},1\n"))) == [("default", at("2024-09-13"), 1)]


def test_no_header():
    name = saved(table(names=[]))
    assert_clean(read(name, price_fields="time=1,price=2", models="3"), model="3")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding(encoding):
    name = saved(table(names=["time", "actual", "größe"]).encode(encoding))
    with pytest.raises(UserError, match="--encoding"):
        read(name)
    assert_clean(read(name, encoding=encoding), model="größe")


def test_parquet_zip_and_frames():
    frame = pl.DataFrame(ROWS, NAMES, orient="row")
    frame.write_parquet("in.parquet")
    with zipfile.ZipFile("in.zip", "w") as archive:
        archive.writestr("in.csv", table())
    for source in ("in.parquet", "in.zip", frame, frame.lazy(), frame.to_pandas().set_index("time")):
        assert_clean(read(source))


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save("in.xlsx")
    return "in.xlsx"


def test_workbooks():
    data = [NAMES, *ROWS]
    split = [["Date", "Time", *NAMES[1:]], *([time.date(), time.time(), *rest] for time, *rest in ROWS)]
    assert_clean(read(workbook(data=[["Backtest"], [], *data])))
    assert_clean(read(workbook(data=split)))
    assert_clean(read(workbook(notes=[["Read me"], ["Prices are in euros."]], data=data)))
    with pytest.raises(UserError, match='"old", "new"; pick one with --sheet'):
        read(workbook(old=data[:2], new=data))
    assert_clean(read("in.xlsx", sheet="new"))


def test_a_workbook_keeps_every_digit_and_names_a_bad_row():
    batch = read(
        workbook(data=[NAMES, [ROWS[0][0], 1.234567890123e-5, 1], [ROWS[1][0], "shut", 2], *ROWS[2:]])
    )
    assert prices(batch)[0] == ("default", NOON, 1.234567890123e-5)
    assert [refusal.where for refusal in batch.refusals] == ['in.xlsx, row 3, column "actual"']


@pytest.mark.parametrize(
    "header",
    [
        "TIME,PRICE,YHAT",
        "Timestamp,Close,Forecast",
        "date,Actual,prediction",
        "DateTime,Real price,value",
        "ds,y,yhat",
        "Time (UTC),Price [EUR/MWh],Forecast [EUR/MWh]",
    ],
)
def test_usual_names(header):
    time, price, value = names = header.split(",")
    batch = read(saved(table(names=names)))
    assert_clean(batch, model="default")
    assert (
        batch.notes[0]
        == f'in.csv: took time and target from "{time}", price from "{price}", value from "{value}".'
    )


@pytest.mark.parametrize(
    "others",
    [
        ",Unnamed: 0,Unnamed: 0.1,index,id,row_number",
        "Volume,tick_volume,Quote Asset Volume,trades",
        "Open,High,Low,Adj Close,VWAP,bid,ask",
        "o,h,l,c,v",
        "arima-lo-90,arima-hi-90,arima_lower,arimaUpper,lower bound,arima (upper),q0.1,p90,0.9,5%",
        "year,month,hour,fold,error",
    ],
)
def test_what_is_never_a_model(others):
    extra = others.split(",")
    rows = [(*row, *[number + 0.5] * len(extra)) for number, row in enumerate(ROWS)]
    batch = read(saved(table(names=NAMES + extra, rows=rows)))
    assert_clean(batch)
    assert "did not use " + ", ".join(f'"{name}"' for name in extra) in batch.notes[0]


@pytest.mark.parametrize("start", [0, 1])
def test_a_first_column_that_numbers_the_rows_is_no_model_by_any_name(start):
    lines = [f"{start + n},{time},{actual},{value}" for n, (time, actual, value) in enumerate(ROWS)]
    assert_clean(read(saved("\n".join(["X,time,actual,arima", *lines]))))


@pytest.mark.parametrize("header", ["Date,Time (UTC)", "Date (UTC),Time"])
def test_utc_in_a_heading_wins_over_the_timezone(header):
    batch = read(prices=saved(f"{header},price\n2024-03-12,12:00,1\n"), timezone="Europe/Berlin")
    assert prices(batch) == [("default", NOON, 1)]


def test_models_and_lead():
    name = saved("time,y,a,b,high\n2024-03-12 12:00,1,2,3,4\n")
    batch = read(name, models="b,high", lead="1h")
    assert forecasts(batch) == [
        ("default", "b", NOON - HOUR, NOON, 3),
        ("default", "high", NOON - HOUR, NOON, 4),
    ]


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("symbol,model,issued,target,value\nA,m,{0},{1},1\nA,m,{0},{2},2", {}),
        ("Ticker,Model,Cutoff,Horizon,Prediction\nA,m,{0},1m,1\nA,m,{0},2m,2", {}),
        ("unique_id,ds,cutoff,m\nA,{1},{0},1\nA,{2},{0},2", {}),
        (
            "symbol,model,target,horizon,value\nA,m,{1},1m,1\nA,m,{2},2m,2",
            {"forecast_fields": "horizon=horizon"},
        ),
        ('symbol,model,issued,step,values\nA,m,{0},1m,"[1, 2]"', {}),
        ('{{"symbol": "A", "model": "m", "issued": "{0}", "step": "1m", "values": [1, 2]}}', {}),
        ("symbol,model,issued,target,value\nA,m,{0},{1},1\nA,n,{0},{1},7\nA,m,{0},{2},2", {"models": "m"}),
        (
            "symbol,run,issued,target,m\nA,0,{0},{1},1\nA,1,{0},{1},7\nA,0,{0},{2},2",
            {"forecast_where": "run=0"},
        ),
    ],
)
def test_long_files(text, settings):
    batch = read(forecasts=saved(text.format(*(f"2024-03-12 12:0{n}" for n in range(3)))), **settings)
    assert forecasts(batch) == [("A", "m", NOON, NOON + n * MINUTE, n) for n in (1, 2)]
    assert not batch.refusals


def test_prophet_beside_a_price_file():
    parts = ["trend", "yhat_lower", "yhat_upper", "trend_lower", "additive_terms", "daily", "weekly"]
    rows = [f"{n},{time},{'9.5,' * len(parts)}{value}" for n, (time, _, value) in enumerate(ROWS)]
    batch = read(
        prices=saved(table(names=["ds", "y"], rows=[row[:2] for row in ROWS]), "prices.csv"),
        forecasts=saved("\n".join([f",ds,{','.join(parts)},yhat", *rows])),
    )
    assert_clean(batch, model="default")


def test_yfinance_with_two_tickers():
    text = "Price,Close,Close,Volume,Volume\nTicker,A,B,A,B\nDatetime,,,,\n2024-03-12 12:00:00+00:00,1.5,2.5,70,80\n"
    assert prices(read(prices=saved(text))) == [("A", NOON, 1.5), ("B", NOON, 2.5)]


def test_metatrader():
    header = "<DATE> <TIME> <OPEN> <HIGH> <LOW> <CLOSE> <TICKVOL> <VOL> <SPREAD>"
    text = f"{header}\r\n2022.02.01 09:05:00 1.131 1.139 1.130 1.135 52 0 3\r\n".replace(" ", "\t")
    assert prices(read(prices=saved(text))) == [("default", at("2022-02-01T09:05"), 1.135)]


def test_entsoe_on_the_night_that_the_clocks_go_back():
    rows = [
        f'"27.10.2024 0{hour}:00 - 27.10.2024 0{hour + 1}:00","{number}.25","EUR",""'
        for number, hour in enumerate([1, 2, 2, 3])
    ]
    text = "\n".join(['"MTU (CET/CEST)","Day-ahead Price [EUR/MWh]","Currency","BZN|DE-LU"', *rows])
    batch = read(prices=saved(text), timezone="Europe/Berlin")
    assert prices(batch) == [("default", at("2024-10-26T23:00") + n * HOUR, n + 0.25) for n in range(4)]


@pytest.mark.parametrize("order", [1, -1], ids=["oldest first", "newest first"])
def test_the_repeated_hour(order):
    clocks = ["01:45", "02:15", "02:45", "02:15", "02:45", "03:15"]
    rows = [f"{symbol},2025-10-26 {clock},{n}" for n, clock in enumerate(clocks) for symbol in "AB"]
    batch = read(prices=saved("\n".join(["symbol,time,price", *rows[::order]])), timezone="Europe/Berlin")
    start = at("2025-10-25T23:45")
    assert sorted(prices(batch)) == [
        (symbol, start + n * 30 * MINUTE, n) for symbol in "AB" for n in range(6)
    ]


def test_a_repeated_hour_that_the_order_does_not_settle_is_refused():
    batch = read(
        prices=saved("time,price\n2025-10-26 01:15,1\n2025-10-26 02:15,2\n"), timezone="Europe/Berlin"
    )
    assert (len(batch.prices), refused(batch)) == (1, {"ambiguous_time": 1})


def test_zones_are_needed_once_any_time_has_one():
    files = {
        "prices": saved("time,price\n2024-03-12T12:00Z,1\n", "p.csv"),
        "forecasts": saved("time,yhat\n2024-03-12 13:00,2\n"),
    }
    assert refused(read(**files)) == {"no_timezone": 1}
    assert forecasts(read(**files, timezone="Europe/Berlin")) == [("default", "default", None, NOON, 2)]


def test_a_file_with_no_symbol_takes_that_of_the_other():
    theirs = saved("time,yhat\n2024-03-12 12:00,2\n")
    one = "ticker,time,price\nA,2024-03-12 12:00,1\n"
    assert forecasts(read(prices=saved(one, "p.csv"), forecasts=theirs))[0][0] == "A"
    with pytest.raises(UserError, match="--price-where"):
        read(prices=saved(one + "B,2024-03-12 12:00,1\n", "p.csv"), forecasts=theirs)


@pytest.mark.parametrize(
    ("text", "said", "settings", "time", "price"),
    [
        (
            "time,price\n01/02/2024,1",
            'line 2, column "time": "01/02/2024".*--date-order',
            {"date_order": "mdy"},
            "2024-01-02",
            1,
        ),
        ("time,price\n01/02/2024,1", "day or its month", {"date_order": "dmy"}, "2024-02-01", 1),
        (
            'time,price\n2024-01-02,"1,234"',
            'line 2, column "price": "1,234".*--decimal',
            {"decimal": "point"},
            "2024-01-02",
            1234,
        ),
        ("time;price\n2024-01-02;1.234", "decimals or thousands", {"decimal": "comma"}, "2024-01-02", 1234),
        (
            "time,east,west\n2024-01-02,1,2",
            '"east", "west".*--price-fields price=',
            {"price_fields": "price=WEST"},
            "2024-01-02",
            2,
        ),
        (
            "from,to,price\n2024-01-01,2024-01-02,1",
            '"from", "to".*--price-fields time=',
            {"price_fields": "time=to"},
            "2024-01-02",
            1,
        ),
    ],
    ids=range(6),
)
def test_where_a_file_cannot_tell_the_message_names_the_flag(text, said, settings, time, price):
    with pytest.raises(UserError, match=f"^in.csv.*{said}"):
        read(prices=saved(text))
    assert prices(read(prices="in.csv", **settings)) == [("default", at(time), price)]


@pytest.mark.parametrize(
    ("content", "settings", "said"),
    [
        ("", {}, "it is empty"),
        ("time,actual,arima\n", {}, "no rows"),
        ("just words\n", {}, "no table"),
        (gzip.compress(table().encode())[:-9], {}, "ended before"),
        (b"PAR1 and no more", {}, "(?i)parquet"),
        ('[\n{"time": 1,\n', {}, "not JSON"),
        (table(names=["time", "a", "b"]), {}, '"time", "a", "b"; set --price-fields price='),
        (table(names=["time", "actual", "volume"]), {}, "--models"),
        (table(), {"models": "lstm"}, 'no column "lstm"'),
        (table(), {"price_fields": "time=@arrival"}, "no @arrival"),
        (
            "time,area,y,m\n" + "".join(f"2024-01-0{d},{a},1,2\n" for d in "123" for a in "NS"),
            {},
            'only in "area".*symbol=',
        ),
        (
            "date,period,y,m\n" + "".join(f"2024-01-01,{n},1,2\n" for n in range(48)),
            {},
            'only in "period".*13:00',
        ),
    ],
    ids=range(12),
)
def test_a_file_that_makes_no_sense(content, settings, said):
    with pytest.raises(UserError, match=said) as caught:
        read(saved(content), **settings)
    assert str(caught.value).startswith("in.csv: ")


@pytest.mark.parametrize(
    ("row", "reason", "said"),
    [
        ("2024-03-12 13:00,-", "missing_field", ', column "Close": price "-" is missing'),
        ("2024-03-12 13:00,", "missing_field", ', column "Close": price is missing'),
        ("2024-03-12 13:00", "missing_field", ', column "Close": price is missing'),
        ("2024-03-12 13:00,about 5", "bad_number", ', column "Close": price "about 5" is not a number'),
        ("2024-03-12 13:00,inf", "bad_number", ', column "Close": price "inf" is not a finite'),
        ('2024-03-12 13:00,"1,23.4"', "bad_number", ', column "Close": price "1,23.4"'),
        ("2024-02-30 13:00,5", "bad_time", ', column "Date": time "2024-02-30 13:00" is not a time'),
        ("Total,5", "bad_time", ', column "Date": time "Total"'),
        (
            "2024-03-12 13:00,1,234.5",
            "bad_row",
            ': it has more than the 2 cells of the header, such as "234.5"',
        ),
        ('2024-03-12 13:00,"5', "bad_row", ': "2024-03-12 13:00,"5" is not CSV'),
    ],
)
def test_a_bad_row_is_named_and_counted(row, reason, said):
    good = [f"{time},{actual}" for time, actual, _ in ROWS]
    batch = read(prices=saved("\n".join(["Prices", "Date,Close", good[0], "", row, *good[1:]])))
    assert prices(batch) == [("default", at(str(time)), actual) for time, actual, _ in ROWS]
    assert refused(batch) == {reason: 1}
    assert batch.refusals[0].detail.startswith(f"in.csv, line 5{said}")


def test_a_hole_in_one_model_costs_the_others_nothing():
    batch = read(saved("time,y,a,b\n2024-01-01,1,2,3\n2024-01-02,4,5,-\n2024-01-03,6,7,8\n"))
    assert [row[-1] for row in forecasts(batch)] == [2, 3, 5, 7, 8]
    assert [refusal.where for refusal in batch.refusals] == ['in.csv, line 3, column "b"']


def test_a_spoilt_line_of_json():
    lines = [json.dumps(record) for record in RECORDS]
    batch = read(prices=saved("\n".join([lines[0], lines[1][:20], *lines[2:]])))
    assert [row[-1] for row in prices(batch)] == [1234.5, 1234567, 0]
    assert [(refusal.reason, refusal.where) for refusal in batch.refusals] == [("bad_row", "in.csv, line 2")]


@pytest.mark.parametrize("block", [1, 2, 3])
def test_json_lines_are_read_in_blocks_to_no_effect(block, monkeypatch):
    issue = {"model": "m", "issued": 1_799_073_000}
    records = [
        issue | {"target": 1_799_073_060, "value": 1},
        issue | {"step": "2m", "values": [2, "x", 3]},
        None,
        issue | {"horizon": "9m", "value": 4},
        issue | {"step": "10m", "values": [5]},
    ]
    path = saved("\n".join(map(json.dumps, records)))
    whole = read(forecasts=path)
    assert [row[-1] for row in forecasts(whole)] == [1, 2, 3, 4, 5]
    monkeypatch.setattr(json_files, "_BLOCK", block)
    in_blocks = read(forecasts=path)
    assert (forecasts(in_blocks), in_blocks.refusals) == (forecasts(whole), whole.refusals)


def test_names_in_long_runs_are_read_as_they_are_one_by_one():
    names = ["B"] * 9000 + [None] * 3 + [" A"] * 9000 + ["B", "A"]
    for dtype in (pl.String, pl.Categorical):
        frame = pl.DataFrame({"symbol": pl.Series(names, dtype=dtype), "time": 1_799_073_000, "price": 1.0})
        batch = read(prices=frame)
        assert batch.prices["symbol"].to_list() == [name.strip() for name in names if name]
        assert refused(batch) == {"missing_field": 3}


@pytest.mark.parametrize("time", ["45363.5", "1.71024E+12"])
def test_times_that_a_spreadsheet_made_numbers_of_are_refused(time):
    [refusal] = read(prices=saved(f"time,price\n{time},1\n")).refusals
    assert (refusal.reason, "spreadsheet" in refusal.cause) == ("bad_time", True)


def test_an_accent_is_one_name_however_it_is_composed():
    batch = read(prices=saved("symbol,time,price\nZ\u00fcrich,2024-01-01,1\n Zu\u0308rich,2024-01-02,2\n"))
    assert [row[0] for row in prices(batch)] == ["Z\u00fcrich"] * 2


def test_a_header_alone_is_pointed_out():
    assert "no rows" in read(prices=saved("time,price\n")).notes[0]
