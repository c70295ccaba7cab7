"""What the figures mean: verdicts, ranks, rollups and breakdowns, as pure functions of scores and pairs."""
