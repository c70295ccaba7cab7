"""Is it any good? One word for each row of scores, and one sentence. Every output shows these and no other."""

import polars as pl

from streameval.engine.figures.evidence import WORKINGS
from streameval.engine.results import SERIES_KEY
from streameval.model import benchmarks

LUCK = 0.05  # the p-value under which a difference is more than luck
# The reasons that a reader could not guess from the figures.
SURPRISING = ("not_prices", "no_benchmark", "few_prices", "stale_base")
_SPIKE = 20  # times the benchmark's usual error
_DIRECTION = ("ds", "order_free_ds", "benchmark_ds", "hit_rate")
_ratio, _trimmed = pl.col("relative_mae"), pl.col("trimmed_relative_mae")

is_benchmark = pl.col("benchmark") == benchmarks.of_model("") + pl.col("model")


def judge(scores: pl.DataFrame) -> pl.DataFrame:
    """The engine's scores, with `verdict`, `verdict_reason` and `verdict_note` in place of its workings."""
    return _with_notes(with_verdicts(scores))


def with_verdicts(scores: pl.DataFrame) -> pl.DataFrame:
    """Adds `verdict` and `verdict_reason`. A series' windows must all be there."""
    if scores["off_scale"].sum():
        # Whether values are prices is asked of a series' longest window, and holds for all its rows.
        scores = scores.with_columns(pl.col("off_scale").get(pl.col("pairs").arg_max()).over(SERIES_KEY))
    beyond_luck = pl.col("dm_p_value") < LUCK
    ahead = beyond_luck & (pl.col("relative_mae_high") < 1)
    holds_trimmed = (_trimmed < 1).fill_null(False)
    # It gets no verdict anyway, but a spike makes the relative MAE on show far too kind.
    flattered = ~ahead.fill_null(False) & (pl.col("oddness") > _SPIKE) & (_trimmed > 1.1 * _ratio)
    reasons = {
        "not_prices": pl.col("off_scale") > 0,
        "no_pairs": (pl.col("pairs") == 0) & pl.col("benchmark").is_not_null(),
        "no_benchmark": pl.col("compared_pairs") == 0,
        "is_benchmark": is_benchmark,
        "exact_benchmark": _ratio.is_null(),
        "worse": beyond_luck & (pl.col("relative_mae_low") > 1),
        "few_prices": (ahead & ~holds_trimmed) | flattered,
        "stale_base": (_ratio < 1) & pl.col("stale_seconds").is_not_null(),
        "better": ahead,
        "too_few": pl.col("relative_mae_low").is_null(),
    }
    reason = pl.coalesce(
        *(pl.when(holds).then(pl.lit(name)) for name, holds in reasons.items()), pl.lit("luck")
    )
    verdicts = {"not_prices": "not_prices", "no_benchmark": None, "better": "better", "worse": "worse"}
    return scores.with_columns(verdict_reason=reason).with_columns(
        verdict=pl.col("verdict_reason").replace_strict(verdicts, default="unproven", return_dtype=pl.String)
    )


def _with_notes(scores: pl.DataFrame) -> pl.DataFrame:
    """Adds `verdict_note` to rows that have their verdict, and drops the workings."""
    names = scores["benchmark"].drop_nulls().unique()
    words = {name: benchmarks.in_words(name) for name in names}
    called = scores.with_row_index("place").with_columns(
        called=pl.col("benchmark").replace_strict(words, default=None, return_dtype=pl.String)
    )
    notes = _notes()
    written = [
        rows.select("place", verdict_note=notes[str(reason)])
        for (reason,), rows in called.partition_by("verdict_reason", as_dict=True).items()
    ]
    note = pl.concat(written).sort("place")["verdict_note"] if written else pl.lit(None, pl.String)
    return scores.with_columns(verdict_note=note).drop(WORKINGS)


def without_false_direction(rows: pl.DataFrame) -> pl.DataFrame:
    """For tables of scores or rollups: returns move with the price, and would show the best DS of all."""
    rolled = "symbols" in rows.columns
    not_prices = pl.col("not_prices") == pl.col("symbols") if rolled else pl.col("verdict") == "not_prices"
    return rows.with_columns(pl.when(~not_prices.fill_null(False)).then(pl.col(_DIRECTION)))


def compared_with(ratio: pl.Expr, benchmark: pl.Expr) -> pl.Expr:
    """A relative MAE in words, to follow "Its errors are"."""
    percent = (100 * (ratio - 1).abs()).round().cast(pl.Int64, strict=False)
    size = (
        pl.when(percent == 0)
        .then(pl.lit("about as large as"))
        .when(ratio < 1)
        .then(pl.format("{}% smaller than", percent))
        .when(ratio < 2)
        .then(pl.format("{}% larger than", percent))
        .otherwise(pl.format("{} times", as_text(ratio.round_sig_figs(2))))
    )
    return pl.format("{} those of {}", size, benchmark)


def _notes() -> dict[str, pl.Expr]:
    benchmark = pl.col("called")
    errors = pl.format("Its errors are {}", compared_with(_ratio, benchmark))
    # A base's time is known to a few milliseconds only, which must not turn 10:00:00 into 09:59:59.
    odd_time = pl.col("odd_time").cast(pl.Int64).cast(pl.Datetime("us", "UTC")).dt.round("100ms")
    return {
        "not_prices": pl.lit(
            "Its errors are as large as the prices, so these look like returns, probabilities or another "
            "unit: the field value takes the price itself."
        ),
        "no_pairs": pl.format("The window has no pairs to compare with {}.", benchmark),
        "no_benchmark": pl.when(benchmark.is_null())
        .then(
            pl.lit(
                "With no issue time there is no benchmark: give one, or --lead, or choose --benchmark 1d, 7d "
                "or model:NAME."
            )
        )
        .otherwise(
            pl.format("No pair has {} to compare with: supply it, or choose another --benchmark.", benchmark)
        ),
        "is_benchmark": pl.format("It is the benchmark, {}.", benchmark),
        "exact_benchmark": pl.format("There is nothing to beat, as {} made no error.", benchmark),
        "few_prices": pl.format(
            "Its edge over {} rests on a few prices, above all on {} at {}.",
            benchmark,
            as_text(pl.col("odd_price").round_sig_figs(10)),
            odd_time.dt.strftime("%F %T UTC"),
        ),
        "stale_base": pl.format(
            "Beating {} proves nothing here, as that price was stale: {} old on average, which is more than "
            "the lead.",
            benchmark,
            _duration(pl.col("stale_seconds")),
        ),
        "better": errors + ", which luck would not explain.",
        "worse": errors + ", which luck would not explain.",
        "too_few": errors + ", but the pairs are too few, or too alike, to tell skill from luck.",
        "luck": errors + ", which could be luck.",
    }


def as_text(value: pl.Expr) -> pl.Expr:
    return value.cast(pl.String).str.strip_suffix(".0")


def _duration(seconds: pl.Expr) -> pl.Expr:
    units = (("hours", 3600), ("minutes", 60))
    return pl.coalesce(
        *(
            pl.when(seconds >= 2 * size).then(as_text((seconds / size).round()) + f" {unit}")
            for unit, size in units
        ),
        as_text(seconds.round_sig_figs(2)) + " seconds",
    )
