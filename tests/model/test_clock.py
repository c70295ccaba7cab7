import time

from streameval.model.clock import Clock
from streameval.model.durations import DAY, HOUR, MINUTE


def test_a_jump_is_doubted_for_an_hour_and_a_small_step_is_followed(monkeypatch):
    wall, steady = 1000 * DAY, DAY
    monkeypatch.setattr(time, "time_ns", lambda: wall * 1000)
    monkeypatch.setattr(time, "monotonic_ns", lambda: steady * 1000)
    clock = Clock()
    wall -= MINUTE
    assert (clock.earliest(), clock.latest()) == (wall, wall)
    for jump in (30 * DAY, -60 * DAY):
        true = wall
        wall += jump
        assert [clock.earliest(), clock.latest()] == sorted([true, wall])
        wall, steady = wall + HOUR + 1, steady + HOUR + 1
        assert (clock.earliest(), clock.latest()) == (wall, wall)
