from polars.testing import assert_frame_equal

from tests import feeding
from tests.engine.alarm_market import STEP, simulate

START = 1_799_000_000_000_000


def test_a_live_feed_with_restarts_has_the_alarms_of_one_batch():
    market = simulate(3000, 1, 1500).broken("bias", 600, 800).broken("frozen", 1400)
    times = [START + step * STEP for step in range(1500)]
    prices = [("A", time, price) for time, price in zip(times, market.base[0].tolist(), strict=True)]
    forecasts = [
        ("A", "m", time, time + STEP, value)
        for time, value in zip(times, market.value[0].tolist(), strict=True)
    ]
    batch, live = feeding.engine(windows="1d"), feeding.engine(windows="1d")
    feeding.feed(batch, prices, forecasts)
    for start in range(0, 1500, 25):
        feeding.feed(live, prices[start : start + 25], forecasts[start : start + 25], now=times[start + 24])
        if start % 175 == 0:
            live = feeding.restarted(live)

    episodes = batch.episodes()
    assert sorted(episodes.select("horizon", episodes["end"].is_null()).rows()) == [
        (horizon, lasts) for horizon in ("1m", "latest") for lasts in (False, True)
    ]
    assert_frame_equal(live.episodes(), episodes, check_row_order=False)
    assert live.results().alarms["degraded"].to_list() == [True, True]
