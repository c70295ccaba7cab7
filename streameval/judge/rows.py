"""The rows that users get: scores with their verdicts and ranks, whole, split or rolled up."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from streameval.engine.core import Engine
from streameval.engine.desk import Desk
from streameval.engine.figures.measure import Windows, as_column, measure
from streameval.engine.results import ROW_KEY, SERIES_KEY
from streameval.judge import breakdowns
from streameval.judge.ranks import ranks
from streameval.judge.verdicts import judge
from streameval.model.arrays import pieces, runs

Filters = Mapping[str, Sequence[str]]  # for some of the rows' names, the values to keep

_CONTEST = ["symbol", "horizon", "window"]


def matching(rows: pl.DataFrame, filters: Filters) -> pl.DataFrame:
    return rows.filter(pl.col(name).is_in(values) for name, values in filters.items()) if filters else rows


def scores(desk: Desk, filters: Filters | None = None) -> pl.DataFrame:
    """A model is ranked among all its rivals, whether or not the filters keep them."""
    results, filters = desk.results(), filters or {}
    rows = matching(judge(results.scores), {k: v for k, v in filters.items() if k != "model"})
    return matching(_with_ranks(desk, rows), filters)


def with_alarms(rows: pl.DataFrame, alarms: pl.DataFrame) -> pl.DataFrame:
    """Adds `degraded` and `alarm_level`, which are null until a series has enough past."""
    return rows.join(
        alarms.rename({"level": "alarm_level"}), on=SERIES_KEY, how="left", maintain_order="left"
    )


def all_pairs(desk: Desk) -> pl.DataFrame:
    """Those of each series' longest window."""
    parts = []
    for market, engine in desk.engines.items():
        longest = engine.results().scores.filter(
            pl.int_range(pl.len()).over(SERIES_KEY) == pl.col("pairs").arg_max().over(SERIES_KEY)
        )
        parts.append(engine.pairs(longest).with_columns(market=pl.lit(market)))
    return pl.concat(parts).with_columns(pl.col("issued", "target").cast(pl.Datetime("us", "UTC")))


def split(desk: Desk, by: str) -> pl.DataFrame:
    """Each row as several, by the time or the price of its pairs. Every part is judged and ranked like a window."""
    results = desk.results()
    whole = judge(results.scores).with_row_index("row")
    parts = [_split(engine, rows, by) for engine, rows in _contests(desk, whole.filter(pl.col("pairs") > 0))]
    if not parts:
        return scores(desk).clear().with_columns(pl.lit(None).alias(by))
    return judge(pl.concat(parts).sort("row", by).drop("row"))


def _with_ranks(desk: Desk, rows: pl.DataFrame) -> pl.DataFrame:
    filled = pl.col("pairs") > 0
    rows = rows.with_row_index("row").with_columns(rivals=filled.sum().over(_CONTEST))
    found = [
        ranks(piece["contest"].to_numpy(), piece["pairs"].to_numpy(), engine.forecasts_in(piece)).hstack(
            [piece["row"]]
        )
        for engine, piece in _contests(desk, rows.filter(filled, pl.col("rivals") > 1))
    ]
    # A model with no rival needs no look at its pairs.
    alone = rows.filter(filled, pl.col("rivals") == 1).select(
        pl.lit(1.0).alias("relative_skill"),
        pl.lit(1, pl.Int64).alias("rank"),
        pl.lit(False).alias("behind"),
        pl.lit(1.0).alias("completeness"),
        "row",
    )
    return (
        rows.join(pl.concat([alone, *found]), on="row", how="left", maintain_order="left")
        .with_columns(pl.col("completeness").fill_null(pl.when(pl.col("rivals") > 0).then(0)))
        .drop("row", "rivals")
    )


def _contests(desk: Desk, rows: pl.DataFrame) -> Iterator[tuple[Engine, pl.DataFrame]]:
    """The rows, located in their engines, a few whole contests at a time. Each piece numbers its own."""
    names = rows.select("row", "market", *ROW_KEY, "pairs", "benchmark", "verdict")
    for (market,), own in names.partition_by("market", as_dict=True).items():
        engine = desk.engines[str(market)]
        located = engine.locate(own.sort(_CONTEST, maintain_order=True))
        contest = located.select(pl.struct(_CONTEST).rle_id().cast(pl.Int64)).to_series().to_numpy()
        starts, sizes = runs(contest)
        for piece in pieces(np.add.reduceat(located["pairs"].to_numpy(), starts)):
            at = slice(starts[piece.start], starts[piece.start] + sizes[piece].sum())
            yield engine, located[at].with_columns(contest=contest[at] - piece.start)


def _split(engine: Engine, rows: pl.DataFrame, by: str) -> pl.DataFrame:
    whole = engine.windows_of(rows)
    owner = np.repeat(np.arange(rows.height), whole.lengths)
    pairs = pl.DataFrame(
        {
            "owner": owner,
            "contest": rows["contest"].gather(owner),
            **{name: whole.pairs[name] for name in ("target", "actual")},
        }
    )
    ordered = (
        pairs.hstack([breakdowns.parts(pairs, by, engine.rules.timezone)])
        .with_row_index("position")
        .sort("contest", by, "owner", maintain_order=True)
    )
    parts = ordered.group_by("contest", by, "owner", maintain_order=True).agg(
        pl.len().cast(pl.Int64), price_from=pl.col("actual").min(), price_to=pl.col("actual").max()
    )
    owner, lengths = parts["owner"].to_numpy(), parts["len"].to_numpy()
    windows = Windows(whole.pairs.at(ordered["position"].to_numpy()), lengths, whole.benchmarks.at(owner))
    figures = measure(windows, engine.rules)
    figures["off_scale"] = (rows["verdict"] == "not_prices").cast(pl.Float64).fill_null(0).to_numpy()[owner]
    if by not in breakdowns.UNBROKEN:
        figures["turning_distance"][:] = figures["turning_lag"][:] = np.nan
    contest = parts.select(pl.struct("contest", by).rle_id().cast(pl.Int64)).to_series().to_numpy()
    return pl.DataFrame(
        [
            *rows.select("row", *ROW_KEY)[owner],
            *parts.select(by, *["price_from", "price_to"] * (by == "price")),
            *(as_column(key, values) for key, values in figures.items()),
            *rows.select("benchmark", "market")[owner],
            *ranks(contest, lengths, windows.pairs),
        ]
    )
