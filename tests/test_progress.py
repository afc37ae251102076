import threading

import pytest

from relin import progress
from relin.progress import Schedule, Step


def test_the_time_left_follows_the_pace_so_far(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: clock[0])
    schedule = Schedule({"a": Step(60), "b": Step(100, abreast=2), "c": Step(100, abreast=2)})
    assert schedule.seconds_left() == 60 + 50 + 50
    with schedule.doing("a"):
        clock[0] = 20
        assert schedule.seconds_left() == 40 + 50 + 50
        clock[0] = 180  # with the doubt of a minute, that is half the usual pace
    assert schedule.seconds_left() == 100 + 100
    with schedule.doing("b"):
        clock[0] += 1000
        assert schedule.seconds_left() == pytest.approx(100 + 100)  # an overrun is never done


def test_a_long_step_is_reported_in_a_log(monkeypatch):
    lines, twice = [], threading.Event()

    def say(line):
        lines.append(line)
        if len(lines) == 2:
            twice.set()

    assert progress.REPORT_SECONDS <= 30 and not progress.watched()
    monkeypatch.setattr(progress, "REPORT_SECONDS", 0.05)
    monkeypatch.setattr(progress, "say", say)
    schedule = Schedule({"table1": Step(300)})
    with schedule.doing("table1"), schedule:
        assert twice.wait(30)
    assert lines[:2] == ["Working on table1. About 5 min left."] * 2
