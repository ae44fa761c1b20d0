"""Requests in Python, on the simulated driver and real threads."""

import asyncio
import ctypes
import os
import threading
import time
import uuid
from pathlib import Path

import joules
from sdk_child import (
    caught_warnings,
    close_to,
    eventually,
    in_child,
    marks,
    raises,
    rows_of,
    steady_sim,
)

pytestmark = marks("extension")


@in_child()
def test_threads_divide_the_energy():
    steady_sim(400)
    requests = []

    def answer(number):
        with meter.request(number, prompt_tokens=100, cached_tokens=40, model="small") as request:
            for _ in range(10):
                time.sleep(0.04)
                request.token()
        requests.append(request)

    with joules.Meter(output="run.jsonl", idle_w=100) as meter:
        threads = [threading.Thread(target=answer, args=[number]) for number in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        shares = [request.result() for request in requests]
    serving, total_j = meter.serving(), meter.summary().energy_j

    for share in shares:
        assert (share.model, share.outcome, share.complete) == ("small", "done", True)
        assert (share.prompt_tokens, share.cached_tokens, share.output_tokens) == (100, 40, 10)
        assert 0.04 <= share.first_token_s < share.duration_s and 1 < share.concurrency < 4.01
        assert close_to(share.idle_energy_j, 100 * share.duration_s / share.concurrency)
    assert (serving.requests, serving.output_tokens, serving.idle_power_w) == (4, 40, 100)
    assert close_to(sum(share.energy_j for share in shares), serving.energy_j, 1e-6)
    assert 300 * 0.4 < serving.energy_j < 0.76 * total_j
    parts_j = serving.energy_j + serving.idle_energy_j + serving.unexplained_energy_j
    assert close_to(parts_j, total_j, 1e-6)
    assert not serving.fitted and serving.energy_per_prompt_token_j is None
    assert close_to(serving.energy_per_output_token_j, serving.energy_j / 40, 1e-6)
    assert sorted(row["id"] for row in rows_of("run.jsonl", "request")) == list("0123")


@in_child()
def test_outcomes_in_coroutines_and_generators():
    meter = joules.Meter(output="run.jsonl")

    async def answer(name, delay_s):
        async with meter.request(name) as request:
            await asyncio.sleep(delay_s)
            request.token(3)
            if name == "failed":
                raise KeyError(name)

    async def chunks():
        async with meter.request("cancelled async generator"):
            yield 1

    async def main():
        left = asyncio.create_task(answer("cancelled task", 60))
        await asyncio.gather(answer("done", 0.01), answer("failed", 0), return_exceptions=True)
        left.cancel()
        with raises(asyncio.CancelledError):
            await left
        stream = chunks()
        await stream.__anext__()
        await stream.aclose()

    def lines():
        with meter.request("cancelled generator"):
            yield 1

    asyncio.run(main())
    next(lines())
    meter.request("cancelled when dropped").begin()
    meter.request("failed by hand").begin().end("failed").end()
    left_open = meter.request("cancelled by the meter").begin()
    meter.close()
    assert left_open.result().outcome == "cancelled"
    rows = rows_of("run.jsonl", "request")
    assert len(rows) == 8 and all(row["outcome"] == row["id"].split()[0] for row in rows)


@in_child()
def test_names_and_counts_may_come_late():
    name = uuid.uuid4()
    with joules.Meter() as meter, meter.request() as request:
        assert (request.id, request.prompt_tokens, request.cached_tokens) == (None, None, None)
        request.token()
        request.id, request.model = name, "größer"
        request.cached_tokens, request.prompt_tokens, request.output_tokens = 5, 20, 7
    request.token()
    share = request.result()
    assert (share.id, share.model) == (str(name), "größer")
    assert (share.prompt_tokens, share.cached_tokens, share.output_tokens) == (20, 5, 7)
    assert "output_tokens=7," in repr(share)


@in_child()
def test_misuse_names_its_cause():
    with raises(ValueError, "idle_w"):
        joules.Meter(idle_w=-1)
    meter = joules.Meter()
    for kind, words, arguments in [
        (ValueError, "negative", {"prompt_tokens": -1}),
        (TypeError, "float", {"prompt_tokens": 1.5}),
        (ValueError, "above prompt_tokens", {"prompt_tokens": 1, "cached_tokens": 2}),
        (ValueError, "1024 bytes", {"id": "x" * 1025}),
        (TypeError, "model must be a string", {"model": 1}),
        (TypeError, "unknown", {"tokens": 1}),
    ]:
        with raises(kind, words):
            meter.request(**arguments)
    request = meter.request("a", 4)
    for call in (request.token, request.end, request.result):
        with raises(joules.JoulesError, "not begun"):
            call()
    with meter.request("no token yet"):
        with request:
            with raises(joules.JoulesError, "still open"):
                request.result()
            with raises(joules.JoulesError, "given once"):
                request.id = "b"
            with raises(ValueError, "above prompt_tokens"):
                request.cached_tokens = 5
        with raises(TimeoutError, "'a'"):
            request.result(timeout=0.1)
    with raises(joules.JoulesError, "has ended"):
        request.output_tokens = 1
    with raises(joules.JoulesError, "used once"):
        request.begin()
    meter.close()
    with caught_warnings() as caught, meter.request() as late:
        late.token()
    assert len(caught) == 1
    with raises(joules.JoulesError, "closed before"):
        late.result()


@in_child(None)
def test_with_no_sensor_there_are_counts_and_no_energy():
    with caught_warnings(), joules.Meter(idle_w=50) as meter:
        with meter.request(prompt_tokens=5) as request:
            request.token(2)
        share = request.result()
    serving = meter.serving()
    assert (share.output_tokens, share.complete, serving.output_tokens) == (2, False, 2)
    for figures in (share, serving):
        assert {value for name, value in vars(figures).items() if name.endswith("_j")} == {None}


@in_child(markers=["forks"])
def test_a_forked_child_leaves_the_requests_alone():
    with joules.Meter(output="run.jsonl") as meter, meter.request("parent") as request:
        if os.fork() == 0:
            with meter.request("child") as own:
                own.token()
            request.end("failed")
            for read in (own.result, request.result, meter.serving):
                with raises(joules.JoulesError, "forked"):
                    read()
            os._exit(5)
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 5
    rows = rows_of("run.jsonl", "request")
    assert [(row["id"], row["outcome"]) for row in rows] == [("parent", "done")]


@in_child(markers=["memory"])
def test_memory_is_flat():
    """The peak depends on how far the ledger falls behind, so what stays allocated is compared."""

    class Heap(ctypes.Structure):
        _fields_ = (("counts", ctypes.c_size_t * 10),)

    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = Heap

    def peak_mb():
        return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1e3

    def counted():
        serving = meter.serving()
        return serving.requests + serving.unfollowed_requests

    extras = []

    def one_more_has_settled():
        """Requests are freed in order, so the others are gone then. A full backlog refuses it."""
        with meter.request("extra", prompt_tokens=5) as request:
            request.token()
        extras.append(request)
        try:
            return request.result() is not None
        except joules.JoulesError:
            return False

    def allocated_mb_after(count):
        wanted = counted() + count
        for number in range(count):
            with meter.request(number, prompt_tokens=5, model="small") as request:
                request.token()
        assert eventually(lambda: counted() == wanted)
        assert eventually(one_more_has_settled)
        counts = mallinfo2().counts
        mapped_bytes, heap_bytes = counts[4], counts[7]
        return (mapped_bytes + heap_bytes) / 1e6

    with caught_warnings(), joules.Meter() as meter:
        empty_mb = peak_mb()
        before_mb = allocated_mb_after(100_000)
        assert allocated_mb_after(400_000) - before_mb < 2
        assert peak_mb() - empty_mb < 80  # A full backlog, at about 1 kB each, and the kept rows.
    serving = meter.serving()
    assert serving.requests + serving.unfollowed_requests == 500_000 + len(extras)
