"""Live accuracy figures and alerts for price forecasts. `score` and `evaluate` do the same for recorded data."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streameval.batch.api import Evaluation, evaluate, score

__all__ = ["Evaluation", "evaluate", "score"]


def __getattr__(name: str) -> Any:
    # Late, so that `--help` and the MQTT receiver do not load Polars.
    if name in __all__:
        from streameval.batch import api

        return getattr(api, name)
    raise AttributeError(f"module 'streameval' has no attribute {name!r}")
