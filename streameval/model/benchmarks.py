"""The forecasts to beat: their names, as settings and rows have them, and how a sentence calls them."""

from streameval.model.durations import DAY, HOUR, MINUTE, format_duration, parse_duration

AUTO = "auto"
NO_CHANGE = "no-change"
# Under auto, only such targets and leads have a seasonal benchmark. So few old prices are kept, for few symbols.
GRID, LEAST_LEAD = 5 * MINUTE, 40 * MINUTE
SEASONAL_REACH = 7 * DAY + 2 * HOUR  # a week, with a clock change
_MODEL = "model:"
_WORDS = {
    AUTO: "the hardest naive forecast",
    NO_CHANGE: "the price at issue",
    "1d": "yesterday's price",
    "7d": "last week's price",
}


def parse_benchmark(text: str) -> str:
    """Its one spelling, so that 24h is 1d."""
    if text.lower() in (AUTO, NO_CHANGE):
        return text.lower()
    if text.lower().startswith(_MODEL) and (model := text[len(_MODEL) :].strip()):
        return of_model(model)
    try:
        if (lag := parse_duration(text)) > 0:
            return format_duration(lag)
    except ValueError:
        pass
    raise ValueError(f"{text!r} is not auto, no-change, a duration such as 1d or 7d, or model:NAME")


def of_model(model: str) -> str:
    return _MODEL + model


def rival(benchmark: str) -> str | None:
    """The model that serves as the benchmark, if one does."""
    return benchmark.removeprefix(_MODEL) if benchmark.startswith(_MODEL) else None


def lag_of(benchmark: str) -> int:
    """How long before a target lies the actual that it takes; 0 if it is of another kind."""
    return 0 if benchmark in (AUTO, NO_CHANGE) or rival(benchmark) else parse_duration(benchmark)


def in_words(benchmark: str) -> str:
    if model := rival(benchmark):
        return f"the model {model}"
    return _WORDS.get(benchmark) or f"the price {benchmark} earlier"
