"""How often luck gets a verdict, and how often skill does: python -m benchmarks.verdicts"""

import numpy as np

from streameval.model.durations import HOUR, MINUTE
from tests.judge.simulated import EQUALS, a_tenth_better

ROUNDS, WINDOWS, MODELS = 8, 500, 5


def shares(make, measure):
    """With and without issue times."""
    chance = np.random.default_rng(0)
    trials = (make(chance) for _ in range(ROUNDS))
    found = np.mean([(measure(trial), measure(trial.unissued())) for trial in trials], axis=0)
    return " | ".join(f"{share:.1%}" for share in found)


def main():
    print(f"| equal models | a verdict | with no issue time | one of {MODELS} behind | with no issue time |")
    for name, (simulate, options) in EQUALS.items():
        judged = shares(
            lambda chance, simulate=simulate, options=options: simulate(chance, 2, WINDOWS, **options),
            lambda trial: trial.falsely_judged(),
        )
        behind = shares(
            lambda chance, simulate=simulate, options=options: simulate(chance, MODELS, WINDOWS, **options),
            lambda trial: trial.behind().any(axis=1).mean(),
        )
        print(f"| {name} | {judged} | {behind} |", flush=True)
    print("\n| a tenth better, 1,000 pairs | called better | with no issue time |")
    for name, step in (("minutes", MINUTE), ("quarter-hours", 15 * MINUTE), ("hours", HOUR)):
        found = shares(
            lambda chance, step=step: a_tenth_better(chance, WINDOWS, step),
            lambda trial: (trial.verdicts() == "better").mean(),
        )
        print(f"| {name} | {found} |", flush=True)


if __name__ == "__main__":
    main()
