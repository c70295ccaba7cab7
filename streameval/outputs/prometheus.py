"""The engine's results in Prometheus's text format, a whole column at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl

from streameval.engine.results import ROW_KEY, SERIES_KEY, Results
from streameval.judge import rollups
from streameval.model.durations import SECOND
from streameval.model.figures import FIGURES

_BLOCK = 1024  # rows


@dataclass(frozen=True)
class Metric:
    name: str
    help: str
    value: pl.Expr

    @property
    def type(self) -> str:
        return "counter" if self.name.endswith("_total") else "gauge"


def _metric(name: str, column: str, help: str) -> Metric:
    value = pl.col(column) / SECOND if name.endswith("_seconds") else pl.col(column)
    return Metric(f"streameval_{name}", help, value)


_OF_ALARMS = (
    _metric(
        "degraded",
        "degraded",
        "1 while the series is significantly worse, against the benchmark, than its past.",
    ),
    _metric("alarm_level", "level", "How near the series is to being called degraded, which happens at 1."),
)
_OF_SYMBOLS = (
    _metric("last_price_timestamp_seconds", "clock", "The time of the newest price, which windows follow."),
    _metric("price_interval_seconds", "price_interval", "The median time between the last few prices."),
    _metric("pending_forecasts", "pending", "Forecasts whose target the prices have not reached."),
    _metric("matched_forecasts", "matched", "Forecasts so far whose target has an actual."),
    _metric(
        "unmatched_forecasts", "unmatched", "Forecasts so far whose target the prices passed with no actual."
    ),
    _metric("held_prices", "held", "Prices stamped in the future, held until their time comes."),
)
_OF_STREAMS = (
    _metric("last_forecast_timestamp_seconds", "last_issued", "The issue time of the newest forecast."),
    _metric(
        "forecast_silence_ratio",
        "silence",
        "How many usual gaps between issues the prices have run on since the last.",
    ),
)
_OF_MODELS = (
    _metric("model_forecasts_total", "accepted", "Forecasts accepted."),
    _metric(
        "backdated_forecasts_total",
        "backdated",
        "Forecasts that arrived when their actual was already known.",
    ),
)
_OF_KINDS = (
    _metric("records_total", "accepted", "Records accepted, replacements too. Each value of a path counts."),
    _metric("replaced_total", "replaced", "Records that replaced a stored one."),
)
_OF_ROLLUPS = tuple(
    _metric(f"model_{key}{'_ratio' * (key in FIGURES and FIGURES[key].unit == 'share')}", key, help)
    for key, help in {
        "symbols": "The model's symbols that have a pair in the window.",
        "better": "Those on which it is better than the benchmark, by more than luck.",
        "worse": "Those on which it is worse than the benchmark, by more than luck.",
        "degraded": "Those on which its alarm is on.",
        "pairs": "Pairs, over all symbols.",
        "moves": "Moves, over all symbols: the weight of the three kinds of DS.",
        "calls": "Calls, over all symbols: the weight of the hit rate.",
        "compared_pairs": "The weight of the relative MAE.",
        "ds": "Directional Symmetry, over all symbols' moves.",
        "order_free_ds": "The symbols' order-free DS, weighted by moves.",
        "benchmark_ds": "The benchmarks' DS, weighted by moves.",
        "hit_rate": "The hit rate, over all symbols' calls.",
        "mape": "MAPE, over all symbols' pairs.",
        "median_rmse": "The median of the symbols' RMSE.",
        "relative_mae": "The geometric mean of the symbols' relative MAE; in an expiring market, that of all pairs.",
        "mae": "The MAE of all pairs of an expiring market.",
        "rmse": "The RMSE of all pairs of an expiring market.",
        "bias": "The mean error of all pairs of an expiring market.",
        "benchmark_mae": "The benchmark's MAE over all pairs of an expiring market.",
        "leading": "1 if the horizon is the one that the market's views open on.",
    }.items()
)
_OF_ALL = (_metric("stored_rows", "rows", "Prices and pairs in memory."),)


class _Family:
    """Metrics that share their labels. The text is kept by blocks of rows, and made anew where they change."""

    def __init__(
        self, frame: Callable[[Results], pl.DataFrame], labels: list[str], metrics: Sequence[Metric]
    ) -> None:
        self._frame = frame
        self._headings = [f"# HELP {m.name} {m.help}\n# TYPE {m.name} {m.type}\n".encode() for m in metrics]
        self._labels = _labels(labels)
        # An undefined value makes its line null, and joining skips it.
        self._texts = {
            metric.name: pl.concat_str(pl.lit(metric.name), "labels", metric.value, pl.lit("\n"))
            .str.join()
            .cast(pl.Binary)
            for metric in metrics
        }
        self._rendered: list[tuple[pl.DataFrame, list[bytes]]] = []

    def render(self, results: Results) -> Iterator[bytes]:
        frame, earlier = self._frame(results), iter(self._rendered)
        self._rendered = [self._block(rows, *next(earlier, (None, []))) for rows in frame.iter_slices(_BLOCK)]
        for number, heading in enumerate(self._headings):
            if texts := [text for _, block in self._rendered if (text := block[number])]:
                yield heading
                yield from texts

    def _block(
        self, rows: pl.DataFrame, old_rows: pl.DataFrame | None, old_texts: list[bytes]
    ) -> tuple[pl.DataFrame, list[bytes]]:
        if old_rows is not None and rows.equals(old_rows):
            return rows, old_texts
        return rows, [texts.item() for texts in rows.with_columns(labels=self._labels).select(**self._texts)]


def _labels(names: list[str]) -> pl.Expr:
    parts = [
        pl.format(name + '="{}"', pl.col(name).str.replace_many(["\\", '"', "\n"], ["\\\\", '\\"', "\\n"]))
        for name in names
    ]
    return (
        pl.concat_str(pl.lit("{"), pl.concat_str(parts, separator=","), pl.lit("} "))
        if names
        else pl.lit(" ")
    )


def _kinds(results: Results) -> pl.DataFrame:
    account = results.account
    return pl.DataFrame(
        [(kind, count, account.replaced[kind]) for kind, count in account.accepted.items()],
        schema=["kind", "accepted", "replaced"],
        orient="row",
    )


class Renderer:
    def __init__(self, figures: Sequence[str] | None = None) -> None:
        """`figures` picks among the figures; None is all."""
        chosen = [FIGURES[key] for key in (FIGURES if figures is None else figures)]
        of_figures = [Metric(figure.metric, figure.help, pl.col(figure.key)) for figure in chosen]
        self._families = (
            _Family(lambda results: results.scores, ROW_KEY, of_figures),
            _Family(lambda results: results.alarms.cast({"degraded": pl.Int8}), SERIES_KEY, _OF_ALARMS),
            _Family(lambda results: results.symbols, ["symbol"], _OF_SYMBOLS),
            _Family(lambda results: results.streams, ["symbol", "model"], _OF_STREAMS),
            _Family(lambda results: results.models, ["model"], _OF_MODELS),
            _Family(_kinds, ["kind"], _OF_KINDS),
            _Family(lambda results: pl.DataFrame({"rows": results.account.rows}), [], _OF_ALL),
        )

    def render(self, results: Results) -> list[bytes]:
        """The text in parts, since joining them would copy megabytes. Rollups are apart."""
        results = _without_products(results)
        return [text for family in self._families for text in family.render(results)]


def render_rollups(results: Results) -> list[bytes]:
    family = _Family(
        lambda own: rollups.of_results(own).cast({"leading": pl.Int8}), rollups.ROLLUP_KEY, _OF_ROLLUPS
    )
    return list(family.render(results))


def _without_products(results: Results) -> Results:
    """Short-lived names would fill Prometheus with dead series, so an expiring market has only its rollups."""
    if not (markets := rollups.expiring(results.markets)):
        return results
    lasting = ~pl.col("symbol").is_in(
        results.symbols.filter(pl.col("market").is_in(markets))["symbol"].implode()
    )
    frames = {
        name: getattr(results, name).filter(lasting) for name in ("scores", "alarms", "symbols", "streams")
    }
    return replace(results, **frames)
