"""What `joules proxy` passes on, and what it learns from that."""

import gzip
import json
import os
import socket
import time
from pathlib import Path

import pytest
from cli_harness import fields, number, rows
from otlp_collector import Collector, attributes
from proxy_harness import DONE, EVENTS, Proxy, counts, event, usage
from report_harness import report, text
from serve_harness import Page

BY_TIME = ("done", None, None, None)


@pytest.fixture
def proxy(cli, simulate):
    cli.sim = simulate("datacenter", free_calls=True)
    return Proxy(cli)


def passed(proxy, pieces, *headers, kind=EVENTS, **request):
    client, served = proxy.ask(**request)
    served.stream(kind, *headers)
    served.chunks(*pieces, b"")
    return client.getresponse().read()


def in_pieces(content, size):
    return [content[at : at + size] for at in range(0, len(content), size)]


# ---- Streams ----


def test_each_chunk_arrives_before_the_next_is_sent_and_only_the_usage_is_taken_out(proxy):
    client, served = proxy.ask()
    assert json.loads(served.body)["stream_options"] == {"include_usage": True}
    served.stream()
    reply = client.getresponse()
    for chunk in [
        event({"role": "assistant", "content": ""}),
        b": still here\n\n",
        event({"content": 'say "hi"\n'}),
        event({"content": "!"}, finish="stop"),
    ]:
        served.chunks(chunk)
        assert reply.read1() == chunk
    served.chunks(event(usage=usage(40, 3, 32)), DONE, b"")
    assert reply.read() == DONE
    (row,) = proxy.stop()
    assert (row["id"], row["model"], *counts(row)) == ("chat-1", "small", "done", 40, 32, 3)
    assert 0 < row["first_token_s"] < row["duration_s"]


def test_usage_that_the_client_asked_for_stays(proxy):
    body = b'{ "stream" : true, "stream_options": {"include_usage": true} }'
    client, served = proxy.ask(body)
    assert served.body == body
    served.stream()
    reply = client.getresponse()
    for piece in in_pieces(event({"content": "a"}, finish="stop") + event(usage=usage(5, 1)), 50):
        served.chunks(piece)
        assert reply.read1() == piece
    served.chunks(b"")
    assert reply.read() == b""
    assert [*map(counts, proxy.stop())] == [("done", 5, None, 1)]


def test_only_the_option_for_usage_is_edited(proxy):
    asking = '{"include_usage":true}'
    for options, expected in [
        ("null", asking),
        ("{}", asking),
        ('{"include_usage":false}', asking),
        ('{"other": 1.10}', '{"include_usage":true,"other": 1.10}'),
        ('{"continuous_usage_stats":true}', '{"continuous_usage_stats":true}'),
        ("7", "7"),
    ]:
        body = '{"prompt": "\\"stream\\":false} \\u00e9", "stream":true, "stream_options":%s}'
        assert proxy.ask((body % options).encode())[1].body.decode() == body % expected
    for body in [b'{"stream":false}', b'{"a":{"stream":true}}', b'{"stream":true', b"\xff\0", b""]:
        assert proxy.ask(body)[1].body == body


def test_with_no_usage_nothing_is_edited_and_chunks_are_counted(cli):
    proxy = Proxy(cli, "--no-usage")
    client, served = proxy.ask(b'{"stream":true}')
    assert served.body == b'{"stream":true}'
    served.stream()
    served.chunks(
        event({"role": "assistant", "content": None, "tool_calls": []}),
        event({"reasoning_content": "hm"}),
        event({"reasoning": "hm"}),
        event({"tool_calls": [{"index": 0}]}),
        event({"content": "one choice"}, {"content": "another"}),
        b'data:{"choices":[{"text":"plain"}]}\n\n',
        event({"content": ""}, finish="stop"),
        b"",
    )
    client.getresponse().read()
    assert [*map(counts, proxy.stop())] == [("done", None, None, 6)]


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_events_may_be_split_anywhere(proxy, newline):
    kept = event({"content": "a"}) + event({"content": "b"}, finish="length")
    sent = (kept + event(usage=usage(9, 2)) + DONE).replace(b"\n", newline)
    sizes = (1, 7, 100, len(sent))
    for size in sizes:
        assert passed(proxy, in_pieces(sent, size)) == (kept + DONE).replace(b"\n", newline)
    assert [*map(counts, proxy.stop())] == [("done", 9, None, 2)] * len(sizes)


def test_the_usage_is_counted_in_whatever_chunk_follows_the_finish(proxy):
    start, counted = event({"content": "abc"}, finish="stop"), usage(5, 3)
    bare = b"data: %s\n\n" % json.dumps({"usage": counted}).encode()
    for last in (event({}, usage=counted), bare):
        assert passed(proxy, [start, last, DONE]) == start + DONE
    sent = [start, event({"role": "assistant"}, usage=counted), DONE]
    assert passed(proxy, sent) == b"".join(sent)
    assert [*map(counts, proxy.stop())] == [("done", 5, None, 3)] * 3


def test_a_stream_that_lacks_blank_lines_is_neither_held_nor_lost(proxy):
    client, served = proxy.ask()
    served.stream()
    reply = client.getresponse()
    for line in (event({"content": "a"})[:-1], event(usage=usage(5, 1))[:-1], DONE):
        served.chunks(line)
        assert reply.read1() == line
    sent = [event({"content": "a"}), event(usage=usage(5, 1))[:-1], DONE]
    assert passed(proxy, sent) == b"".join(sent)


def test_llama_cpp_s_timings_go_back_to_the_finishing_chunk(proxy):
    timings = {"cache_n": 36, "prompt_n": 1, "predicted_n": 2, "predicted_ms": 20.5}
    stale = event({"role": "assistant"}, timings={"prompt_n": 0}, prompt_progress={"total": 37})
    start, finish = stale + event({"content": "a"}), event({}, finish="length")
    sent = [start, finish, event(usage=usage(37, 2, 36), timings=timings), DONE]
    restored = finish[:-3] + b',"timings":%s}\n\n' % json.dumps(timings).encode()
    assert passed(proxy, sent, "Server: llama.cpp") == start + restored + DONE
    sent[2] = sent[2][:-1]
    assert passed(proxy, sent, "Server: llama.cpp") == b"".join(sent)
    assert [*map(counts, proxy.stop())] == [("done", 37, 36, 2)] * 2


def test_recordings_of_llama_cpp(proxy):
    directory = Path(os.environ.get("JOULES_DATA", "/nonexistent"), "llm-server")
    if not directory.exists():
        pytest.skip("JOULES_DATA has no recordings of a server")
    request = {"stream": True, "stream_options": {"include_usage": True}}
    for name in ("stream", "stream-no-usage-cached", "progress"):
        content = (directory / f"llama-chat-{name}.sse").read_bytes()
        assert passed(proxy, in_pieces(content, 300), content=request) == content
    passed(proxy, [(directory / "llama-chat.json").read_bytes()], kind="application/json")
    expected = [(37, 0, 4), (37, 36, 4), (37, 0, 2), (37, 36, 12)]
    assert [counts(row)[1:] for row in proxy.stop()] == expected


def test_no_count_of_cached_tokens_means_none_only_once_the_server_has_given_one(proxy):
    for cached_tokens in (None, 8, None):
        reply = {"choices": [{"message": {"content": "a"}}], "usage": usage(12, 1, cached_tokens)}
        passed(proxy, [json.dumps(reply).encode()], kind="application/json")
    assert [row["cached_tokens"] for row in proxy.stop()] == [None, 8, 0]


def test_ollama(proxy):
    last = {"done": True, "prompt_eval_count": 26, "prompt_eval_cached_count": 20, "eval_count": 9}
    for path, lines in [
        ("/api/chat", [{"message": {"thinking": "a"}}, {"message": {"content": "b"}}, last]),
        ("/api/generate", [{"response": "a", "done": False}, {**last, "context": [1] * 9000}]),
    ]:
        sent = "".join(json.dumps({"model": "llama3:8b", **line}) + "\n" for line in lines).encode()
        assert passed(proxy, in_pieces(sent, 999), kind="application/x-ndjson", path=path) == sent
    requests = proxy.stop()
    assert [(row["model"], *counts(row)) for row in requests] == [
        ("llama3:8b", "done", 26, 20, 9)
    ] * 2
    assert all(row["first_token_s"] > 0 for row in requests)


# ---- Whole replies ----


def test_a_whole_reply_s_first_token_comes_from_the_server_s_timings(proxy):
    chat = {"choices": [{"message": {"content": "abc"}}], "usage": usage(12, 3)}
    ollama = {"response": "abc", "done": True, "prompt_eval_count": 12, "eval_count": 3}
    for path, content in [
        ("/v1/completions?a=b", {**chat, "timings": {"predicted_n": 3, "predicted_ms": 100}}),
        ("/v1/completions", {**chat, "metrics": {"generation_time_ms": 100}}),
        ("/api/generate", {**ollama, "eval_duration": 100_000_000}),
        ("/v1/completions", chat),
    ]:
        client, served = proxy.ask({}, path)
        time.sleep(0.2)
        served.reply(content, kind="application/json; charset=utf-8")
        assert json.load(client.getresponse()) == content
    *timed, untimed = proxy.stop()
    assert {counts(row) for row in [*timed, untimed]} == {("done", 12, None, 3)}
    assert all(0.1 <= row["first_token_s"] <= row["duration_s"] - 0.0999 for row in timed)
    assert untimed["first_token_s"] is None


def test_what_it_cannot_read_passes_untouched_and_is_counted_by_time(proxy):
    whole = json.dumps({"choices": [], "usage": usage(1, 1)}).encode()
    for kind, content, *headers in [
        (EVENTS, b"data: {\xff\0 nonsense\n\nand no end"),
        (EVENTS, gzip.compress(event(usage=usage(1, 1))), "Content-Encoding: gzip"),
        ("text/html", whole),
        ("application/json", whole[:-1]),
        ("application/json", json.dumps({"choices": [], "usage": usage(1 << 40, -1)}).encode()),
    ]:
        assert passed(proxy, [content], *headers, kind=kind) == content
    assert passed(proxy, [whole], kind="application/json", path="/v1/embeddings") == whole
    assert [(row["model"], *counts(row)) for row in proxy.stop()] == [("asked", *BY_TIME)] * 6


def test_what_does_not_run_the_model_is_not_a_request(proxy):
    for method, path in [
        ("GET", "/v1/models"),
        ("DELETE", "/api/delete"),
        ("OPTIONS", "/v1/chat/completions"),
        ("POST", "/tokenize"),
        ("POST", "/api/pull"),
    ]:
        client, served = proxy.ask(b'{"stream":true}', path, method)
        assert (served.line, served.body) == (f"{method} {path} HTTP/1.1", b'{"stream":true}')
        served.reply(b"{}")
        assert client.getresponse().read() == b"{}"
    assert proxy.stop() == []


def test_a_refusal_by_the_server_passes_and_is_marked(proxy):
    client, served = proxy.ask()
    served.reply(b'{"error":"no"}', "Retry-After: 3", status="429 Slow Down")
    reply = client.getresponse()
    assert (reply.status, reply.reason, reply.getheader("Retry-After")) == (429, "Slow Down", "3")
    assert reply.read() == b'{"error":"no"}'
    client.request("GET", "/next")
    assert served.file.read() == b"" and proxy.accept().line == "GET /next HTTP/1.1"
    broken = [event({"content": "a"}), b'data: {"error":{"message":"out of memory"}}\n\n', DONE]
    assert passed(proxy, broken) == b"".join(broken)
    outcomes = [(row["outcome"], row["model"]) for row in proxy.stop()]
    assert outcomes == [("failed", None), ("failed", "small")]


# ---- HTTP ----


def test_headers_pass_except_those_about_one_connection(proxy):
    own = {"Connection": "X-Hop", "X-Hop": "1", "Keep-Alive": "timeout=5", "Upgrade": "h2c"}
    others = {"Authorization": "Bearer k", "Host": "llm.test"}
    client, served = proxy.ask(b"{}", headers={**own, **others, "Accept-Encoding": "gzip"})
    assert dict(served.headers) == {**others, "Accept-Encoding": "identity", "Content-Length": "2"}
    served.reply(b"{}", *map(": ".join, own.items()), "Set-Cookie: a", "Set-Cookie: b", "Date: x")
    names = [name for name, _ in client.getresponse().getheaders()]
    assert names == ["Content-Type", "Content-Length", "Set-Cookie", "Set-Cookie", "Date"]
    _, served = proxy.ask(b"", "/index.html", "GET", {"Accept-Encoding": "gzip"})
    assert served.headers["Accept-Encoding"] == "gzip"


def test_both_connections_are_kept(proxy):
    client, served = proxy.ask(b"", "/a", "HEAD")
    first = client.sock
    served.head("text/plain", "Content-Length: 99")
    reply = client.getresponse()
    assert (reply.getheader("Content-Length"), reply.read()) == ("99", b"")
    client.request("POST", "/b", iter([b"in ", b"chunks"]))
    assert served.read().body == b"in chunks" and "Transfer-Encoding" not in served.headers
    served.reply(b"b", "Connection: close")
    assert client.getresponse().read() == b"b"
    client.request("GET", "/c")
    proxy.accept().reply(b"c")
    assert client.getresponse().read() == b"c" and client.sock is first


def test_a_client_that_waits_to_continue_and_interim_replies(proxy):
    client = proxy.connect()
    client.sendall(b"POST /x HTTP/1.1\r\nContent-Length: 2\r\nExpect: 100-continue\r\n\r\n")
    assert client.recv(999) == b"HTTP/1.1 100 Continue\r\n\r\n"
    client.sendall(b"{}")
    served = proxy.accept()
    assert served.body == b"{}" and "Expect" not in served.headers and served.headers["Host"]
    served.socket.sendall(b"HTTP/1.1 103 Early Hints\r\nLink: a\r\n\r\n")
    served.reply(b"fine")
    seen = b""
    while not seen.endswith(b"fine"):
        seen += client.recv(999)
    assert seen.startswith(b"HTTP/1.1 200 OK") and b"Link" not in seen


def test_streams_that_end_with_their_connection(proxy):
    content = event({"content": "a"}, finish="stop") + DONE
    client, served = proxy.ask()
    served.head(EVENTS, "Connection: keep-alive")
    served.socket.sendall(content)
    served.close()
    assert client.getresponse().read() == content

    old = proxy.connect()
    old.sendall(b"POST /v1/completions HTTP/1.0\r\nConnection: keep-alive\r\n\r\n")
    served = proxy.accept()
    served.stream()
    served.chunks(content, b"")
    head, _, body = old.makefile("rb").read().partition(b"\r\n\r\n")
    assert body == content and b"Content-Length" not in head


def test_it_goes_nowhere_but_to_its_upstream(proxy):
    with socket.create_server(("127.0.0.1", 0)) as other:
        address = b"127.0.0.1:%d" % other.getsockname()[1]
        for request, status in [
            (b"GET http://%s/ HTTP/1.1\r\n" % address, b"400"),
            (b"CONNECT %s HTTP/1.1\r\n" % address, b"501"),
            (b"GET /a b HTTP/1.1\r\n", b"400"),
            (b"POST / HTTP/1.1\r\nContent-Length : 5\r\n", b"400"),
            (b"POST / HTTP/1.1\r\nTransfer-Encoding: gzip, chunked\r\n\r\n0\r\n", b"400"),
            (b"nonsense\r\n", b"400"),
        ]:
            client = proxy.connect()
            client.sendall(request + b"\r\n")
            assert client.makefile("rb").readline().split()[1] == status, request
        client, served = proxy.ask(b"", "/first", "GET", {"Host": address})
        assert served.line == "GET /first HTTP/1.1"
        served.reply(b"", f"Location: http://{address.decode()}/", status="307 Elsewhere")
        assert client.getresponse().status == 307
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()


def test_no_prompt_reply_or_credential_is_kept(cli, simulate):
    simulate("datacenter", free_calls=True)
    proxy = Proxy(cli, "--verbose", "--textfile", "a.prom")
    pieces = [event({"content": "secret"}, finish="stop"), event(usage=usage(3, 1)), DONE]
    request = {"stream": True, "prompt": "secret", "user": "secret"}
    headers = {"Authorization": "Bearer secret"}
    passed(proxy, pieces, content=request, path="/v1/completions?key=secret", headers=headers)
    assert len(proxy.stop()) == 1
    written = [path.read_bytes() for path in (proxy.record, cli.directory / "a.prom")]
    assert b"secret" not in b"".join([*written, proxy.said, proxy.process.out.rest()])


# ---- Energy ----


def test_each_request_gets_the_energy_that_it_used(cli, simulate):
    sim = simulate("datacenter", free_calls=True)
    proxy = Proxy(cli, "--idle-power", "70", "--textfile", "a.prom")
    true_j = []
    for power_w, leaves in [(600, False), (300, True)]:
        time.sleep(1)
        client, served = proxy.ask()
        served.stream()
        start_ns = time.monotonic_ns()
        sim.work(power_w, 1)
        sim.set_idle()
        served.chunks(event({"content": "a"}))
        client.getresponse().read1()
        if leaves:
            client.close()
            assert served.file.read() == b""
        else:
            served.chunks(event(usage=usage(10, 1)), DONE, b"")
        time.sleep(0.5)
        end_ns = time.monotonic_ns()
        true_j.append(sim.true_energy_j(start_ns, end_ns) - 70 * (end_ns - start_ns) / 1e9)
    requests = proxy.stop()
    assert [row["outcome"] for row in requests] == ["done", "cancelled"]
    shares_j = [row["energy_j"] for row in requests]
    assert shares_j == pytest.approx(true_j, rel=0.1)
    summary = fields(proxy.said)
    assert (summary["requests"], summary["prompt_tokens"]) == ("2", "10")
    assert number(summary["in_requests"]) == pytest.approx(sum(shares_j), abs=1)
    page = Page((cli.directory / "a.prom").read_bytes())
    for name in ("joules_requests_energy_joules_total", "joules_request_energy_joules_sum"):
        assert page.value(name, model="small") == pytest.approx(sum(shares_j), abs=0.01)
    for labels, count in page.select("joules_request_energy_joules_bucket"):
        assert count == sum(share_j <= float(labels["le"]) for share_j in shares_j)
    assert page.values("joules_requests_total") == [1, 1, 0]


def test_what_was_not_counted_is_not_zero_and_a_refusal_is_no_cheap_request(cli, simulate):
    simulate("datacenter", free_calls=True)
    proxy = Proxy(cli, "--textfile", "a.prom")
    client, served = proxy.ask()
    served.stream()
    reply = client.getresponse()
    refused, refusing = proxy.ask()
    refusing.reply(b"{}", status="429 Busy")
    refused.getresponse().read()
    time.sleep(0.5)
    served.chunks(event({"content": "a"}, finish="stop"), DONE, b"")
    reply.read()
    answered, _ = proxy.stop()
    assert "prompt_tokens" not in fields(proxy.said) and fields(proxy.said)["output_tokens"] == "1"
    assert "Requests: 2, 1 failed, with 1 output tokens" in text(cli, proxy.record)
    serving = report(cli, proxy.record)["serving"]
    assert (serving["prompt_tokens"], serving["cached_tokens"]) == (None, None)
    assert rows(proxy.record, "serving")[-1]["prompt_tokens"] is None
    each_j = answered["energy_j"] + (answered["idle_energy_j"] or 0)
    assert serving["with_idle"]["energy_per_request_j"]["mean"] == pytest.approx(each_j, abs=0.01)
    page = Page((cli.directory / "a.prom").read_bytes())
    assert not page.values("joules_requests_prompt_tokens_total")
    has_idle = bool(page.select("joules_requests_idle_energy_joules_total", model="small"))
    assert has_idle == (answered["idle_energy_j"] is not None)


def test_metrics_need_no_record_and_models_past_the_limit_share_a_label(cli, simulate):
    simulate("datacenter", free_calls=True)
    proxy = Proxy(cli, "--textfile", "a.prom", record=False)
    names = ['a "b"\n\\ é😀', *(f"model-{index}" for index in range(34))]
    for name in names:
        client, served = proxy.ask({})
        served.reply({"model": name, "choices": [], "usage": usage(10, 2, 4)})
        client.getresponse().read()
    time.sleep(0.5)
    proxy.stop()
    page = Page((cli.directory / "a.prom").read_bytes())
    done = page.select("joules_requests_total", outcome="done")
    by_model = {labels["model"]: count for labels, count in done}
    assert by_model == {**dict.fromkeys(names[:32], 1), "(other)": 3}
    for kind, count in [("prompt", 30), ("cached", 12), ("output", 6)]:
        assert page.value(f"joules_requests_{kind}_tokens_total", model="(other)") == count
    assert page.value("joules_request_energy_joules_count", model="(other)") == 3


def test_requests_are_pushed_to_opentelemetry_too(cli, simulate):
    simulate("datacenter", free_calls=True)
    collector = Collector(cli)
    proxy = Proxy(cli, "--otlp", collector.url)
    passed(proxy, [event(usage=usage(3, 1)), DONE])
    time.sleep(0.5)
    (row,) = proxy.stop()
    (point,) = collector.pushes[-1].points("joules_request_energy_joules")
    assert (attributes(point)["model"], point.count, sum(point.bucket_counts)) == ("small", 1, 1)
    assert point.sum == pytest.approx(row["energy_j"], abs=0.01)


def test_with_no_sensor_it_still_passes_traffic_and_invents_no_energy(cli):
    proxy = Proxy(cli, "--textfile", "a.prom")
    passed(proxy, [event(usage=usage(3, 1)), DONE])
    (row,) = proxy.stop()
    assert (row["energy_j"], row["complete"]) == (None, False)
    assert b"nothing is measured" in proxy.said and "in_requests" not in fields(proxy.said)
    page = Page((cli.directory / "a.prom").read_bytes())
    assert page.value("joules_requests_incomplete_total") == 1
    assert not page.values("joules_requests_energy_joules_total")
