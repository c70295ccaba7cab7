"""The HTML of the page and of the report, and the content security policy that goes with it."""

import base64
import hashlib
import re
from dataclasses import dataclass
from importlib.metadata import version
from importlib.resources import files

import jinja2

# Plain scripts that share one scope, since a single file cannot import modules from itself.
_SCRIPTS = (
    "dom",
    "format",
    "source",
    "table",
    "timeline",
    "scale",
    "chart",
    "horizons",
    "symbol",
    "feed",
    "main",
)
# Plotly adds a style sheet for its maps, which the policy would block, unless an element has that sheet's id.
_MAP_STYLE_ID = re.compile(r'getElementById\("([0-9a-f]{64})"\)')

PLOTLY_PATH = f"static/plotly-{version('plotly')}.js"


@dataclass(frozen=True)
class Document:
    html: str
    policy: str


def plotly_script() -> bytes:
    return (files("plotly") / "package_data" / "plotly.min.js").read_bytes()


def document(embedded: object = None) -> Document:
    """The live page or, given the data to embed, a report that needs nothing outside itself."""
    live = embedded is None
    style = _static("page.css")
    scripts = [_static(f"{name}.js") for name in _SCRIPTS]
    plotly = plotly_script().decode()
    if not live:
        scripts.insert(0, plotly)
    own = "'self' " if live else ""
    policy = "; ".join(
        [
            "default-src 'none'",
            f"script-src {own}{' '.join(map(_hash, scripts))}",
            # Plotly adds an empty style element, and fills it through the object model.
            f"style-src {_hash(style)} {_hash('')}",
            "img-src data:",
            "base-uri 'none'",
            "form-action 'none'",
            *(["connect-src 'self'", "frame-ancestors 'none'"] if live else []),
        ]
    )
    template = jinja2.Environment(autoescape=True).from_string(_static("page.html"))
    html = template.render(
        live=live,
        policy=policy,
        style=style,
        scripts=scripts,
        plotly=PLOTLY_PATH,
        embedded=embedded,
        skipped_styles=_MAP_STYLE_ID.findall(plotly),
    )
    return Document(html, policy)


def _static(name: str) -> str:
    return (files(__package__) / "static" / name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
