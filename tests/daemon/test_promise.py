"""The live figures equal a batch calculation over the records accepted, however late they come."""

import random
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from streameval.batch.scoring import evaluate
from streameval.model import arrays
from streameval.model.durations import SECOND
from streameval.settings import from_keywords
from streameval.store.history import reading, upkeep, writer
from streameval.store.inbox import Retire, Retract
from tests import feeding, reference
from tests.compare import assert_same_scores
from tests.daemon.stepper import Stepper
from tests.promise import START, scoring, seasonal_feed, seasonal_scoring, seeded, split, wandering_feed

# A seed cannot be made simpler, and trying takes minutes.
unshrunk = settings(seeded, phases=[Phase.generate])


def small_files(patch):
    """So that work is split, and files are written and merged, many times in a short feed."""
    patch.setattr(arrays, "PIECE", 40)
    patch.setattr(writer, "FILE_ROWS", 150)
    patch.setattr(upkeep, "MERGED_ROWS", 400)
    patch.setattr(reading, "SLICE_ROWS", 250)


def with_stragglers(chance, records):
    """A few come at any time at all."""
    for _ in range(len(records) // 40):
        at = chance.randrange(len(records))
        records.insert(chance.randrange(at, len(records)), records.pop(at))
    return records


def retraction(chance, kept):
    victim = chance.choice(kept[-60:] if chance.random() < 0.5 else kept)
    model, time = (None, victim[1]) if len(victim) == 3 else (victim[1], victim[3])
    order = Retract(victim[0], model, time, time + chance.choice([1, 6 * SECOND]))

    def stays(record):
        its_model, its_time = (None, record[1]) if len(record) == 3 else (record[1], record[3])
        return (record[0], its_model) != (order.symbol, model) or not order.start <= its_time < order.end

    return order, list(filter(stays, kept))


def assert_exact(daemon, kept):
    got, rules = daemon.rows(), feeding.rules(**daemon.given)
    expected = reference.scores(*split(kept), rules)
    if rules.expiring:  # a product that is in no window may have left memory
        expected = [row for row in expected if row["pairs"] or row["symbol"] in daemon.scorer.desk.symbols()]
    assert_same_scores(got, expected)


def run(chosen, other, seed, feed=wandering_feed):
    chance = random.Random(seed)
    records, kept = with_stragglers(chance, feed(chance, 100)), []
    with (
        pytest.MonkeyPatch.context() as patch,
        tempfile.TemporaryDirectory() as path,
        Stepper(Path(path), **chosen) as daemon,
    ):
        small_files(patch)
        while records:
            size = chance.choice([2, 30, 120])
            daemon.send(records[:size])
            kept, records = kept + records[:size], records[size:]
            for step, odds in (
                (daemon.read, 0.5),
                (daemon.settle, 0.5),
                (daemon.save, 0.5),
                (daemon.restart, 0.15),
            ):
                if chance.random() < odds:
                    step()
            if (dice := chance.random()) < 0.12:
                order, kept = retraction(chance, kept)
                assert not daemon.order(order).refused
            elif dice < 0.17:
                daemon.restart(**dict(chance.sample(sorted(other.items()), 3)))
            elif dice < 0.22:
                daemon.order(Retire(chance.choice(["A", None]), "n"))
                # It comes back with all its past.
                again = [(symbol, "n", START, START + SECOND, 1.0) for symbol in "AB"]
                daemon.send(again)
                kept += again
            if chance.random() < 0.1:
                assert_exact(daemon, kept)
        assert_exact(daemon, kept)
        assert not daemon.refused
        rules = feeding.rules(**daemon.given)
        assert daemon.scorer.desk.account().pending == reference.waiting(*split(kept), rules)[0]
        stored = evaluate(from_keywords("score"), {}, states=[Path(path)]).scores.to_dicts()
        assert_same_scores(stored, reference.scores(*split(kept), replace(rules, windows=("all",))))


@settings(unshrunk, max_examples=8)
@given(scoring, scoring, st.integers(0, 2**32))
def test_with_snapshots_restarts_retractions_and_changes_of_settings(chosen, other, seed):
    run(chosen, other, seed)


@pytest.mark.slow
@settings(unshrunk, max_examples=60)
@given(scoring, scoring, st.integers(0, 2**32))
def test_the_same_at_length(chosen, other, seed):
    run(chosen, other, seed + 1)


@settings(unshrunk, max_examples=8)
@given(seasonal_scoring, seasonal_scoring, st.integers(0, 2**32))
def test_the_same_over_weeks_with_the_automatic_benchmark(chosen, other, seed):
    run(chosen, other, seed, seasonal_feed)


LIMITS = st.sampled_from(
    [
        {"max_series": 7},
        {"max_series": 4},
        {"max_symbols": 1},
        {"max_pending_per_symbol": 30},
        {"max_pending": 500},
    ]
)


@settings(unshrunk, max_examples=6)
@given(scoring, LIMITS, st.integers(0, 2**32))
def test_at_a_limit_the_figures_are_those_of_the_history(chosen, limit, seed):
    chance = random.Random(seed)
    records = wandering_feed(chance, 40) + [
        ("B", "o", START + 40 * SECOND, START + (60 + n) * SECOND, 1.0) for n in range(500)
    ]
    with tempfile.TemporaryDirectory() as path, Stepper(Path(path), **chosen, **limit) as daemon:
        for at in range(0, len(records), 150):
            daemon.send(records[at : at + 150])
            chance.choice([daemon.settle, daemon.save, daemon.restart])()
        daemon.save()
        stored = daemon.scorer.archive.read(lambda history: history.between(None).collect()).sort("seq")
        kept = [
            (symbol, time, value) if model is None else (symbol, model, issued, time, value)
            for symbol, model, issued, time, value in stored.select(
                "symbol", "model", "issued", "time", "value"
            ).rows()
        ]
        assert 0 < sum(daemon.refused.values()) == len(records) - len(kept)
        assert_exact(daemon, kept)
