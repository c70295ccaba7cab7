"""Builds the Grafana dashboard. After a change: python deploy/grafana/dashboard.py

Every query aggregates the worker's labels away, so one worker or many give the same picture.
"""

from pathlib import Path
from typing import Any

from grafana_foundation_sdk.builders import (
    barchart,
    common,
    dashboard,
    prometheus,
    stat,
    statetimeline,
    table,
    timeseries,
)
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.common import (
    BigValueColorMode,
    DataSourceRef,
    LegendDisplayMode,
    LegendPlacement,
)
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from streameval.model.figures import FIGURES, LEADING

OUTPUT = Path(__file__).with_name("streameval.json")
SOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")
UNITS = {"count": "locale", "share": "percentunit", "price": "none", "number": "none", "seconds": "s"}
PER_MODEL = "{{symbol}} {{model}}"
SERIES = ("job", "symbol", "model", "horizon")
ROW = (*SERIES, "window")


def chosen(metric: str, *variables: str, also: str = "") -> str:
    """A selector by the reader's choices. A raw string keeps names such as ^GSPC or DE "Q1" intact."""
    matchers = [f"{name}=~`${{{name}:regex}}`" for name in variables or ["job"]]
    return f"{metric}{{{', '.join(filter(None, [*matchers, also]))}}}"


def rate(metric: str) -> str:
    return f"rate({chosen(metric)}[$__rate_interval])"


def by_model(metric: str, variables: tuple[str, ...] = ROW) -> str:
    return f"max by (symbol, model) ({chosen(metric, *variables)})"


def over_time(expr: str, legend: str, name: str = "A") -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id(name).expr(expr).legend_format(legend).range()


def now(expr: str, name: str = "A") -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id(name).expr(expr).format(PromQueryFormat.TABLE).instant()


def step(name: str, **options: object) -> model.DataTransformerConfig:
    return model.DataTransformerConfig(id_val=name, options=options)


def panel(
    kind: Any, title: str, description: str, queries: list[prometheus.Dataquery], width: int = 8
) -> Any:
    built = kind.Panel().title(title).description(description).datasource(SOURCE)
    return built.targets(queries).span(width).height(8)


def legend() -> common.VizLegendOptions:
    return (
        common.VizLegendOptions()
        .show_legend(True)
        .display_mode(LegendDisplayMode.LIST)
        .placement(LegendPlacement.BOTTOM)
    )


def graph(title: str, description: str, unit: str, *lines: tuple[str, str]) -> Any:
    queries = [over_time(expr, label, chr(ord("A") + index)) for index, (expr, label) in enumerate(lines)]
    return panel(timeseries, title, description, queries).unit(unit).legend(legend())


def trouble(title: str, description: str, expr: str) -> Any:
    """A count that should be zero."""
    colours = [model.Threshold(color="green"), model.Threshold(1, "red")]
    return (
        panel(stat, title, description, [now(expr).format(PromQueryFormat.TIME_SERIES)], width=4)
        .unit("none")
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(colours))
        .color_mode(BigValueColorMode.BACKGROUND)
    )


def overview() -> list[Any]:
    alerts = chosen("ALERTS", also='alertstate="firing"')
    firing = now(f"group by (alertname, severity, symbol, model, instance) ({alerts})")
    return [
        trouble(
            "Degraded models",
            "Models that are significantly worse than their own past, counted once for each symbol.",
            f"sum(max by (symbol, model) ({chosen('streameval_degraded')}))",
        ),
        trouble(
            "Workers not listening",
            "Workers that are down or have no broker.",
            f"count({chosen('up')}) - (sum({chosen('streameval_broker_connected')}) or vector(0))",
        ),
        panel(table, "Firing alerts", "For every symbol, muted or not.", [firing], width=16)
        .with_transformation(step("organize", excludeByName={"Time": True, "Value": True}))
        .no_value("–"),
    ]


def figure_graph(key: str) -> Any:
    figure = FIGURES[key]
    lines = [(by_model(figure.metric), PER_MODEL)]
    if key == "ds":
        lines.append((by_model(FIGURES["benchmark_ds"].metric), f"{PER_MODEL}, benchmark"))
    return graph(figure.title, figure.help, UNITS[figure.unit], *lines)


def figures_table(title: str, description: str, columns: dict[str, tuple[str, str]], width: int) -> Any:
    """`columns` have a key, a heading and a query."""
    queries = [now(expr, key) for key, (_, expr) in columns.items()]
    headings = {f"Value #{key}": heading for key, (heading, _) in columns.items()}
    named = step("organize", excludeByName={"Time": True}, renameByName=headings)
    return (
        panel(table, title, description, queries, width=width)
        .unit("none")
        .no_value("–")
        .min_width(80)
        .transformations([step("merge"), named])
    )


def column(key: str, expr: str) -> tuple[str, str]:
    # A unit for one column takes an override, which Grafana's published schema cannot express.
    share = FIGURES[key].unit == "share"
    return FIGURES[key].title + ", %" * share, expr + " * 100" * share


def models_table() -> Any:
    columns = {key: column(key, by_model(FIGURES[key].metric)) for key in ("pairs", *LEADING)}
    return figures_table("Models", "The chosen horizon and window, now.", columns, width=14)


def rollup(name: str) -> str:
    return chosen(f"streameval_model_{name}", "job", "model", "horizon", "window")


def over_shards(expr: str) -> str:
    return f"sum by (market, model) ({expr})"


def pooled(value: str, weight: str) -> str:
    """The mean over shards, of which some may lack the value."""
    return f"{over_shards(f'{value} * {weight}')} / {over_shards(f'{weight} and {value}')}"


def desk() -> list[Any]:
    ratio, compared = rollup("relative_mae"), rollup("compared_pairs")
    # Only an expiring market has a benchmark MAE, and pools its errors. The others take the geometric mean.
    errors = f"({rollup('benchmark_mae')} * {compared})"
    relative_mae = f"({pooled(ratio, errors)} or exp({pooled(f'ln({ratio})', compared)}))"
    shares = {
        "ds": "moves",
        "benchmark_ds": "moves",
        "order_free_ds": "moves",
        "hit_rate": "calls",
        "mape": "pairs",
    }
    rmse = rollup("median_rmse")
    columns = {
        **{
            key: (key.capitalize(), over_shards(rollup(key)))
            for key in ("symbols", "better", "worse", "degraded")
        },
        "relative_mae": column("relative_mae", relative_mae),
        **{
            key: column(key, pooled(rollup(f"{key}_ratio"), rollup(weight))) for key, weight in shares.items()
        },
        "rmse": column(
            "rmse",
            f"sqrt({pooled(rollup('rmse') + ' ^ 2', rollup('pairs'))}) or quantile by (market, model) (0.5, {rmse})",
        ),
    }
    about = (
        "Each model over all its symbols, at the chosen horizon and window. Better and worse count the symbols "
        "on which it differs from the benchmark by more than luck. RMSE is the median symbol's "
        "(of the median shard), unless the market is expiring."
    )
    return [
        figures_table("Models over all symbols", about, columns, width=16),
        graph(
            "Relative MAE over all symbols",
            FIGURES["relative_mae"].help,
            "none",
            (relative_mae, "{{market}} {{model}}"),
        ),
    ]


def error_by_horizon() -> Any:
    def by_horizon(key: str) -> prometheus.Dataquery:
        rows = chosen(FIGURES[key].metric, "job", "symbol", "model", "window", also='horizon!="latest"')
        return now(f'max by (horizon, series) (label_join({rows}, "series", " ", "symbol", "model"))', key)

    queries = [by_horizon("rmse"), by_horizon("lead_seconds")]
    # As text, 10m would sort before 1m.
    shortest_first = step("sortBy", sort=[{"field": "Value #lead_seconds"}])
    bars = step(
        "groupingToMatrix",
        rowField="horizon",
        columnField="series",
        valueField="Value #rmse",
        emptyValue="null",
    )
    return (
        panel(
            barchart,
            "Error by horizon",
            "RMSE in the chosen window, in units of the price.",
            queries,
            width=10,
        )
        .unit("none")
        .legend(legend())
        .transformations([step("merge"), shortest_first, bars])
    )


def alarms() -> list[Any]:
    states = {
        "0": model.ValueMappingResult("normal", "green"),
        "1": model.ValueMappingResult("degraded", "red"),
    }
    degraded = over_time(by_model("streameval_degraded", SERIES), PER_MODEL)
    return [
        panel(statetimeline, "Alarm", "Blank until a series has enough past.", [degraded], width=12).mappings(
            [model.ValueMap(states)]
        ),
        graph(
            "Nearness to the alarm",
            "The evidence that a series has gone bad. At 100% the alarm fires.",
            "percentunit",
            (by_model("streameval_alarm_level", SERIES), PER_MODEL),
        )
        .min(0)
        .max(1)
        .span(12),
    ]


def feed() -> list[Any]:
    def by_symbol(metric: str) -> str:
        return f"max by (symbol) ({chosen(f'streameval_{metric}', 'job', 'symbol')})"

    def by_worker(metric: str) -> tuple[str, str]:
        return f"max by (instance) ({chosen(metric)})", "{{instance}}"

    latency = f"histogram_quantile(0.99, sum by (le) ({rate('streameval_latency_seconds_bucket')}))"
    return [
        graph(
            "Records accepted",
            "Each value of a path counts.",
            "cps",
            (f"sum by (kind) ({rate('streameval_records_total')})", "{{kind}}s"),
        ),
        graph(
            "Records refused",
            "The daemon's page gives each cause, and the setting that mends it.",
            "cps",
            (
                f"sum by (kind, reason) ({rate('streameval_refused_total')}) or on () vector(0)",
                "{{kind}} {{reason}}",
            ),
        ),
        graph(
            "Forecasts not scored",
            "Pending ones await their price. Unmatched ones, a running total, had none at their target.",
            "locale",
            (by_symbol("pending_forecasts"), "{{symbol}} pending"),
            (by_symbol("unmatched_forecasts"), "{{symbol}} unmatched"),
        ),
        graph(
            "Age of the last price",
            "Figures stand still while this grows.",
            "s",
            (f"time() - {by_symbol('last_price_timestamp_seconds')}", "{{symbol}}"),
        ),
        graph(
            "Issues missed",
            "How many of a model's usual gaps the prices have run on since it last spoke. Up to 2 is normal.",
            "none",
            (by_model("streameval_forecast_silence_ratio", ("job", "symbol", "model")), PER_MODEL),
        ),
        graph("Time to a figure", "From a message's arrival, 99th percentile.", "s", (latency, "p99")),
        graph(
            "Backlog",
            "Messages not yet in the figures.",
            "locale",
            by_worker("streameval_unprocessed_messages"),
        ),
        graph("Memory", "Resident, for each worker.", "bytes", by_worker("process_resident_memory_bytes")),
        graph("Journal", "It shrinks at each snapshot.", "bytes", by_worker("streameval_journal_bytes")),
    ]


def variable(name: str, selector: str = "") -> dashboard.QueryVariable:
    # It names no metric, since --figures may leave any of them out.
    selector = selector or chosen("", *ROW[: ROW.index(name)])
    return (
        dashboard.QueryVariable(name)
        .label(name.capitalize())
        .datasource(SOURCE)
        .query(f"label_values({selector}, {name})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.NATURAL_ASC)
    )


def horizon_variable() -> dashboard.QueryVariable:
    """The leading horizon comes first, and so is the one that the dashboard opens on."""
    leading = chosen("streameval_model_leading", "job", "model")
    return (
        variable("horizon")
        .query(f"query_result(sort_desc(max by (horizon) ({leading})))")
        .regex('/horizon="([^"]+)"/')
        .sort(model.VariableSort.DISABLED)
    )


def build() -> str:
    board = (
        dashboard.Dashboard("streameval")
        .uid("streameval")
        .description("The accuracy of live price forecasts.")
        .time("now-1h", "now")
        .refresh("30s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").label("Prometheus").type("prometheus"))
        # Descending, so that the demo comes first while it runs.
        .with_variable(variable("job", 'up{job=~"streameval.*"}').sort(model.VariableSort.NATURAL_DESC))
        .with_variable(variable("symbol", chosen("streameval_pending_forecasts")).multi(True))
        .with_variable(variable("model").multi(True).include_all(True).all_value(".+"))
        .with_variable(horizon_variable())
        .with_variable(
            variable("window", chosen("streameval_model_pairs")).current(
                model.VariableOption(text="1h", value="1h")
            )
        )
    )
    graphs = [figure_graph(key) for key in LEADING if key != "benchmark_ds"]
    rows = {
        "All symbols": [*desk(), *overview()],
        "Accuracy": [models_table(), error_by_horizon(), *graphs],
        "Alarms": alarms(),
        "Feed": feed(),
    }
    for title, panels in rows.items():
        board.with_row(dashboard.Row(title))
        for each in panels:
            board.with_panel(each)
    built = board.build()
    for number, each in enumerate(built.panels or [], 1):
        each.id_val = number
    return JSONEncoder(sort_keys=True, indent=2).encode(built) + "\n"


if __name__ == "__main__":
    OUTPUT.write_text(build(), encoding="utf-8")
