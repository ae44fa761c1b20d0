"""Collecting results as they settle."""

import gc
import os
import time
import weakref

import joules
from sdk_child import close_to, eventually, in_child, raises, steady_sim


@in_child()
def test_collectors_give_settled_results_in_order_and_do_not_disturb_each_other():
    steady_sim(300)
    with joules.Meter(unit="token") as meter:
        mine, yours, steps = meter.collector(), meter.collector(), []
        for n in range(3):
            with meter.step(units=5) as step:
                time.sleep(0.05)
            steps.append(step)
            mine.add(step, n)
            yours.add(step)
        taken = []
        assert eventually(lambda: taken.extend(mine.take()) or not mine.tags)
        assert taken == [(n, step.result()) for n, step in enumerate(steps)]
        assert all(r.unit == "token" and close_to(r.avg_power_w, 300) for _, r in taken)
        assert mine.take() == [] and yours.tags == [None] * 3

        yours.add(meter.begin("waited for").end(), "last")
        assert [tag for tag, _ in yours.take(wait=True)] == [None, None, None, "last"]
        mine.add(meter.begin("at the end").end())
    [(_, result)] = mine.take()
    assert result.settled


@in_child()
def test_taking_does_not_wait_for_a_driver_that_hangs():
    sim = steady_sim(300)
    with joules.Meter() as meter:
        collector = meter.collector()
        sim.fault(0, "hang")
        time.sleep(0.1)
        collector.add(meter.begin("w").end(), "w")
        assert (collector.take(), collector.tags) == ([], ["w"])
        sim.fault(0, "none")


@in_child()
def test_only_the_meters_own_ended_windows_are_taken():
    with joules.Meter() as meter, joules.Meter() as other:
        collector, cancelled, ended = meter.collector(), meter.begin("c"), meter.begin("e").end()
        cancelled.cancel()
        for window, error, text in [
            (meter.window("w"), joules.JoulesError, "not begun"),
            (meter.begin("w"), joules.JoulesError, "still open"),
            (cancelled, joules.JoulesError, "cancelled"),
            (other.begin("w").end(), ValueError, "another meter"),
            ("w", TypeError, "Window"),
        ]:
            with raises(error, text):
                collector.add(window)
        collector.add(ended, "parent's")
        if (pid := os.fork()) == 0:
            with raises(joules.JoulesError, "fork"):
                collector.take()
            del collector
            os._exit(7)
        assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 7
        assert [tag for tag, _ in collector.take(wait=True)] == ["parent's"]


@in_child()
def test_a_collector_that_its_tags_refer_to_is_freed():
    with joules.Meter() as meter:
        collector = meter.collector()
        collector.add(meter.begin("w").end(), collector)
        reference = weakref.ref(collector)
        del collector
        gc.collect()
        assert reference() is None and not any(
            "Collector" in str(type(o)) for o in gc.get_objects()
        )
