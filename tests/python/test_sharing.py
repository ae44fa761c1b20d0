"""What a meter says of devices that other jobs or other ranks use too."""

import os

import joules
from sdk_child import caught_warnings, eventually, in_child, rows_of

ABSENT_PIDS = (2**22 + 1, 2**22 + 2)  # Past the highest that Linux gives.


def simulated():
    from nvsim import Sim

    return Sim.attach()


def said(**options):
    with caught_warnings() as caught, joules.Meter(**options) as meter:
        assert list(meter.summary().warnings) == [str(warning.message) for warning in caught]
    return " ".join(str(warning.message) for warning in caught)


@in_child("datacenter*2")
def test_a_gpu_that_another_job_computes_on_is_named():
    sim = simulated()
    sim.add_process(0, os.getpid(), b"python")
    sim.add_process(1, os.getppid(), b"python")
    with caught_warnings() as caught, joules.Meter("run.jsonl") as meter:
        assert eventually(lambda: meter.summary().warnings)
    (message,) = meter.summary().warnings
    assert message.startswith(f"gpu1 is shared with another job (process {os.getppid()})")
    assert [str(warning.message) for warning in caught] == [message]
    (end,) = rows_of("run.jsonl", "session_end")
    assert [device["other_pid"] for device in end["devices"]] == [None, os.getppid()]


@in_child("datacenter*2")
def test_in_a_container_one_unknown_process_is_taken_for_our_own():
    sim = simulated()
    sim.add_process(0, ABSENT_PIDS[0], b"python")
    for pid in ABSENT_PIDS:
        sim.add_process(1, pid, b"python")
    with caught_warnings(), joules.Meter(telemetry="processes") as meter:
        assert eventually(lambda: meter.telemetry(0) and meter.summary().warnings)
    assert [message[:14] for message in meter.summary().warnings] == ["gpu1 is shared"]


@in_child("datacenter*2")
def test_a_rank_says_when_it_covers_the_other_ranks_gpus():
    assert said() == ""
    os.environ.update(RANK="1", WORLD_SIZE="2", LOCAL_RANK="1", LOCAL_WORLD_SIZE="2")
    assert "must not be added" in said()
    assert said(gpus=[1]) == said(per_node=True) == ""
    os.environ["CUDA_VISIBLE_DEVICES"] = "1"
    assert said() == ""
    os.environ.update(CUDA_VISIBLE_DEVICES="0,1", LOCAL_RANK="0", LOCAL_WORLD_SIZE="1")
    assert said() == ""
