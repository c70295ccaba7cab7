"""Seeded prices, and models of known skill to forecast them."""

import numpy as np
import polars as pl

START = 1_704_067_200  # 2024-01-01, a Monday


def walk(count, seed=0, step=60):
    """A frame of time and price. Times are seconds."""
    moves = np.random.default_rng(seed).normal(0, 0.1, count)
    return pl.DataFrame({"time": START + step * np.arange(count), "price": 100 + moves.cumsum()})


def forecasts(prices, model, noise, seed=1):
    """One step ahead, and off by `noise` times the usual move: a relative MAE of about `noise`."""
    errors = np.random.default_rng([seed, *model.encode()]).normal(0, 0.1 * noise, prices.height)
    return prices.select(
        pl.exclude("time", "price"),
        model=pl.lit(model),
        issued=pl.col("time").shift(),
        target="time",
        value=pl.col("price") + errors,
    )[1:]


def desk(symbols, count=300, **noise_of_model):
    each = [walk(count, seed).with_columns(symbol=pl.lit(f"S{seed}")) for seed in range(symbols)]
    made = [
        forecasts(prices, model, noise, seed)
        for seed, prices in enumerate(each)
        for model, noise in noise_of_model.items()
    ]
    return pl.concat(each), pl.concat(made)


def as_messages(prices, forecasts):
    """One of each kind. Their records name their own symbols and models."""
    return [("forecasts/any/any", forecasts.to_dicts()), ("prices/any", prices.to_dicts())]
