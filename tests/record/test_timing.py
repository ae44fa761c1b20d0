"""When a record's rows are written, and what they say of that time, on a virtual clock."""

import pytest
from cli_harness import rows

pytestmark = pytest.mark.computes


@pytest.mark.parametrize("interval_s", [0.1, 1, 60])
def test_samples_keep_their_interval_and_follow_the_truth(virtual_job, interval_s):
    job = virtual_job("datacenter:idle_w=300", interval=f"{interval_s}s").open()
    job.wait(20 * interval_s + 1)
    samples = rows(job.record, "sample")
    times_s = [row["elapsed_s"] for row in samples]
    assert times_s[:20] == pytest.approx([n * interval_s for n in range(1, 21)], abs=0.001)
    for row in samples:
        assert row["devices"][0]["energy_j"] == pytest.approx(300 * row["elapsed_s"], rel=0.01)


def test_the_file_is_never_more_than_a_second_behind(virtual_job):
    job = virtual_job("datacenter", interval="100ms").open()
    start_ns = job.now_ns
    job.wait(1)
    for _ in range(40):
        job.wait(0.13)
        assert (job.now_ns - start_ns) / 1e9 - rows(job.record, "sample")[-1]["elapsed_s"] <= 1


def test_counter_reset_does_not_spoil_the_total(virtual_job):
    job = virtual_job("datacenter:idle_w=200*2", interval="100ms").open()
    job.wait(0.8)
    job.fault(1, "reset")
    job.wait(0.8)
    job.stop()
    (end,) = rows(job.record, "session_end")
    assert end["total_energy_j"] == pytest.approx(400 * end["duration_s"], rel=0.01)
    assert end["complete"]
    assert len(end["warnings"]) <= 1
