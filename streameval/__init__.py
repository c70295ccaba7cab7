"""Live accuracy figures and alerts for price forecasts. `score` gives the same figures for recorded data."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streameval.batch.scoring import score

__all__ = ["score"]


def __getattr__(name: str) -> Any:
    # Late, so that `--help` and the MQTT receiver do not load Polars.
    if name == "score":
        from streameval.batch.scoring import score

        return score
    raise AttributeError(f"module 'streameval' has no attribute {name!r}")
