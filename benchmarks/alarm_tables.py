"""Markdown tables for the alarm's benchmarks."""


def table(heading, rows):
    print("|", " | ".join(heading), "|\n|" + " --- |" * len(heading))
    for row in rows:
        print("|", " | ".join(row), "|", flush=True)
    print()
