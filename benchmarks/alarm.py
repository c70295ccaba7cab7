"""The alarm's false alarms and delays on simulated prices, beside River's drift detectors.

Each River detector is tuned to the same budget of false alarms, for each horizon and input, on other seeds.
The alarm's constants were chosen on seeds under 100. Everything is reported on seeds from 1,000.
"""

from functools import partial

import numpy as np
from river.drift import ADWIN, PageHinkley

from benchmarks.harness import print_table
from streameval.engine.alarm.score import SCORE_FIELDS, score_pairs
from streameval.engine.alarm.sums import UNIT, blank_state
from tests.engine.alarm_market import FAULTS, STEP, hard_markets, simulate

HORIZONS = (1, 10)
PAST, PATIENCE = 3000, 1000  # pairs before a fault, and after it
TUNING, REPORT = 100, 1000  # seeds


def absolute_errors(market):
    errors = np.abs(market.value - market.actual)
    return errors / errors[:, :1000].mean(axis=1, keepdims=True)


def our_scores(market):
    scores = score_pairs(blank_state(SCORE_FIELDS, len(market.value)), *market.pairs())
    table = np.zeros(market.value.shape)
    table[scores.series, scores.target // STEP] = scores.weighted / UNIT
    return table


# Each takes a strictness from 0 to 1, over a range that runs from far too many false alarms to none.
def adwin(strictness):
    detector = ADWIN(delta=np.exp(-(200**strictness) + 1) * 0.99, clock=8)

    def rose(value):
        before = detector.estimation
        detector.update(value)
        return detector.drift_detected and detector.estimation > before

    return rose


def page_hinkley(delta, strictness):
    detector = PageHinkley(delta=delta, threshold=2000**strictness, mode="up")

    def rose(value):
        detector.update(value)
        return detector.drift_detected

    return rose


def river_alarms(make, measure, market):
    alarms = []
    for series, values in enumerate(measure(market).tolist()):
        rose = make()
        alarms += [(series, place) for place, value in enumerate(values) if rose(value)]
    return np.array(alarms, np.int64).reshape(-1, 2).T


def our_alarms(market, false_alarms=1):
    return market.episodes(false_alarms)[:2]


def false_alarm_rate(alarms, market):
    return len(alarms(market)[0]) * 10_000 / market.value.size


def median_delay(alarms, market, fault, past=PAST, steady=False):
    """Only an alarm that starts during the fault counts."""
    series, place = alarms(market.broken(fault, past, steady=steady))
    delays = np.full(len(market.value), np.inf)
    np.minimum.at(delays, series[place >= past], place[place >= past] - past + 1)
    return np.median(delays)


def tuned(variants, measure, horizon):
    """Of the variants, each as lax as the budget allows, the quickest."""
    healthy = simulate(TUNING, 12, 20_000, horizon)
    trial = simulate(TUNING + 1, 20, PAST + PATIENCE, horizon)
    candidates = []
    for variant in variants:
        lax, strict = 0.0, 1.0
        for _ in range(6):
            middle = (lax + strict) / 2
            within = false_alarm_rate(partial(river_alarms, partial(variant, middle), measure), healthy) <= 1
            lax, strict = (lax, middle) if within else (middle, strict)
        candidates.append(partial(river_alarms, partial(variant, strict), measure))
    return min(
        candidates, key=lambda alarms: sum(min(median_delay(alarms, trial, f), PATIENCE) for f in FAULTS)
    )


def pairs_text(pairs):
    return f"{pairs:.0f}" if pairs <= PATIENCE else f"over {PATIENCE:,}"


def beside_river(horizon):
    healthy = simulate(REPORT, 40, 20_000, horizon)
    trial = simulate(REPORT + 1, 100, PAST + PATIENCE, horizon)
    detectors = {
        "streameval": our_alarms,
        "streameval, `--false-alarms 3`": partial(our_alarms, false_alarms=3),
    }
    page_hinkleys = [partial(page_hinkley, delta) for delta in (0.02, 0.05, 0.1, 0.3)]
    for input_name, measure in (("our score", our_scores), ("absolute errors", absolute_errors)):
        for name, variants in (("Page-Hinkley", page_hinkleys), ("ADWIN", [adwin])):
            detectors[f"{name} on {input_name}"] = tuned(variants, measure, horizon)
    for name, alarms in detectors.items():
        delays = (pairs_text(median_delay(alarms, trial, fault)) for fault in FAULTS)
        yield name, f"{false_alarm_rate(alarms, healthy):.2f}", *delays


def by_setting():
    healthy = [simulate(REPORT + 2, 250, 20_000, horizon) for horizon in HORIZONS]
    trials = [simulate(REPORT + 3, 200, PAST + PATIENCE, horizon) for horizon in HORIZONS]
    for setting in (0.1, 0.3, 1, 3, 10):
        alarms = partial(our_alarms, false_alarms=setting)
        rates = (f"{false_alarm_rate(alarms, market):.2f}" for market in healthy)
        yield str(setting), *rates, *(pairs_text(median_delay(alarms, trial, "flipped")) for trial in trials)


def by_past():
    for horizon in HORIZONS:
        for past in (300, 1000):
            market = simulate(REPORT + 4, 1000, past + PATIENCE, horizon)
            rate = (our_alarms(market)[1] >= past).sum() * 10_000 / (len(market.value) * PATIENCE)
            delays = (pairs_text(median_delay(our_alarms, market, fault, past)) for fault in FAULTS)
            yield str(horizon), f"{past:,}", f"{rate:.2f}", *delays


def lasting_faults(length=20_000):
    end = PAST + length
    cases = [(fault, False) for fault in FAULTS] + [("bias", True), ("noise", True)]
    for horizon in HORIZONS:
        market = simulate(REPORT + 5, 50, end + 2 * PATIENCE, horizon)
        for fault, steady in cases:
            _, starts, ends = market.broken(fault, PAST, end, steady).episodes()
            during = np.clip(ends, PAST, end) - np.clip(starts, PAST, end)
            yield (
                str(horizon),
                f"{fault}, of a fixed size" if steady else fault,
                f"{during.sum() / length / len(market.value):.1%}",
                f"{np.count_nonzero(during) / len(market.value):.2f}",
                pairs_text(np.median(ends[(starts < end) & (ends >= end)] - end)),
            )


def main():
    for horizon in HORIZONS:
        print_table([f"lead of {horizon}", "false alarms", *FAULTS], beside_river(horizon))
    print_table(
        ["`--false-alarms`", "measured, lead 1", "lead 10", "delay, flipped, lead 1", "lead 10"], by_setting()
    )
    print_table(["lead", "past", "false alarms", *FAULTS], by_past())
    print_table(["lead", "fault", "alarm on", "alarms per fault", "pairs to clear"], lasting_faults())
    hard = hard_markets(REPORT + 6, 100, 20_000)
    print_table(
        ["healthy model", "false alarms"],
        ((name, f"{false_alarm_rate(our_alarms, market):.2f}") for name, market in hard),
    )


if __name__ == "__main__":
    main()
