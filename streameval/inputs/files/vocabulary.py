"""The names that tools and people give to columns."""

import re

_TIME = (
    "time timestamp datetime ds ts",
    "date day",
    "mtu settlementdate gmttime localtime opentime closetime",
)
# For each role, the names that may fill it, the likeliest first. Two of one rank make the file unclear.
USUAL = {
    "symbol": ("symbol", "uniqueid ticker", "instrument itemid"),
    "model": ("model", "modelname"),
    "time": _TIME,
    "issued": ("issued", "cutoff", "issuedat issuetime issuedate issuedtime origin forecastorigin asof"),
    "target": ("target", "targettime targetdate targettimestamp validtime"),
    "price": ("actual actuals realprice actualprice ytrue observed", "y", "price", "close", "adjclose last"),
    "bid": ("bid bidprice bestbid bestbidprice",),
    "ask": ("ask askprice bestask bestaskprice offer",),
    "value": ("value", "yhat", "forecast prediction predicted pred ypred"),
    "values": ("values",),
    "horizon": ("horizon", "lead"),
    "step": ("step",),
}
_KNOWN = {name for ranks in USUAL.values() for rank in ranks for name in rank.split()}

_INDEX = (
    r"(level|index level)?( ?\d+)?|unnamed[ \d.]*|index|idx|seq|sequence|.*\bid|#|n|no|nr"
    r"|(zone|node|pt|region|area|site|location|series|item|run|trade|order)id|row|row ?(num(ber)?|no|nr)"
)
_BAR = (
    r"(adj |adjusted )?(open|high|low|close|bid|ask)( price)?|vwap|spread|count|(number of )?trades|ignore"
    r"|(.* )?(volume|qty|quantity|turnover)( .*)?|(tick ?|real )?vol|size|amount|open interest|dividends"
    r"|stock splits|capital gains|change|change %|(open|close) time"
)
_BOUND = (
    r"(.* )?(lo|hi|low|high|lower|upper|lb|ub|min|max|lwr|upr|ci|pi|std|stdev|sd|se|sigma|variance)"
    r"( ?(bound|limit|ci|pi))?( ?[\d.]+ ?%?)?|(lo|hi|lower|upper) .*"
    r"|(.* )?(q|ql|p|quantile|percentile) ?(?!(50|0\.50?)$)(0?\.\d+|\d\d|5|\d\d?\.\d)|0\.(?!50?$)\d+"
    r"|(.* )?(?!50(\.0)? ?%)[\d.]+ ?%"
)
_BOOKKEEPING = (
    r"year|month|week|weekday|day|day of week|hour|hour ending|minute|period ?(id)?|fold|window|step|horizon|lead|h"
    r"|(.* )?(error|err|residual|resid|confidence|weight)"
)
_NEVER_A_MODEL = re.compile("|".join([_INDEX, _BAR, _BOUND, _BOOKKEEPING]))


def words(name: str) -> str:
    """`<TICKVOL>`, `yhatLower` and `Price [EUR/MWh]` as `tickvol`, `yhat lower` and `price`."""
    bare = re.sub(r"\[[^][]*\]|\([^()]*\)", " ", name[:200])
    return " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|[-_<>:*/]|\.(?!\d)", " ", bare).lower().split())


def key(name: str) -> str:
    return words(name).removesuffix(" utc").replace(" ", "")


def is_known(name: str) -> bool:
    return key(name) in _KNOWN


def is_index(name: str) -> bool:
    return re.fullmatch(_INDEX, words(name)) is not None


def may_be_a_model(name: str) -> bool:
    # What is in brackets may be all that marks a bound, as in `forecast (upper)`.
    spellings = {words(name), words(re.sub(r"[][()]", " ", name))}
    return not any(_NEVER_A_MODEL.fullmatch(spelling) for spelling in spellings)


def is_measure(name: str) -> bool:
    return re.fullmatch(f"{_BAR}|{_BOUND}", words(name)) is not None


def is_hour(name: str) -> bool:
    return re.fullmatch(r"(delivery )?(hour|hr)( ?(ending|beginning))?|he", words(name)) is not None


def period_side(name: str) -> str | None:
    """ "start" or "end", if a time's name says which end of a period it is."""
    if re.search(r"\b(start|starting|begin|beginning|from)\b|start(time|date)", words(name)):
        return "start"
    return "end" if re.search(r"\b(end|ending|until|he)\b|\bto$|\bend(time|date)", words(name)) else None
