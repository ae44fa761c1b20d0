"""`joules proxy` with peers that leave, stall or ask too much, and with bad options."""

import contextlib
import http.client
import json
import resource
import select
import socket
import time
from pathlib import Path

import pytest
from cli_harness import growth_limit_kib, peak_memory_kib, wait_until
from proxy_harness import CHAT, DONE, EVENTS, Proxy, Served, counts, event, usage

MIB = 1 << 20
TOKEN = event({"content": "a"})


def status_of(connection):
    return int(connection.recv(999).split()[1])


def post(size):
    return b"POST /v1/embeddings HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % size


def until_cut(reply):
    with pytest.raises(http.client.IncompleteRead) as caught:
        reply.read()
    return caught.value.partial


# ---- Clients that leave ----


def test_a_client_that_leaves_cancels_upstream_at_any_stage(cli):
    proxy = Proxy(cli)
    for chunks in (None, [TOKEN, TOKEN], [TOKEN, event(usage=usage(4, 1)), DONE]):
        client, served = proxy.ask()
        if chunks:
            served.stream()
            served.chunks(*chunks)
            client.getresponse().read(2 * len(TOKEN) if len(chunks) == 2 else len(TOKEN + DONE))
        client.close()
        assert served.file.read() == b""
    requests = proxy.stop()
    assert [row["model"] for row in requests] == ["asked", "small", "small"]
    assert [*map(counts, requests)] == [
        ("cancelled", None, None, None),
        ("cancelled", None, None, 2),
        ("done", 4, None, 1),
    ]


def test_stopping_cancels_what_is_open(cli):
    proxy = Proxy(cli)
    client, served = proxy.ask()
    served.stream()
    served.chunks(TOKEN)
    reply = client.getresponse()
    assert reply.read1() == TOKEN
    assert [*map(counts, proxy.stop())] == [("cancelled", None, None, 1)]
    assert until_cut(reply) == b"" and served.file.read() == b""


# ---- Upstreams that fail ----


def test_an_upstream_that_is_down_and_then_up(cli):
    reserved = cli.cleanup.enter_context(socket.socket())
    reserved.bind(("127.0.0.1", 0))
    proxy = Proxy(cli, port=reserved.getsockname()[1])
    errors = []
    for path in (CHAT, "/api/chat"):
        client = proxy.client()
        client.request("POST", path, "{}")
        reply = client.getresponse()
        assert reply.status == 502
        errors.append(json.load(reply)["error"])
    assert errors[0]["message"] == errors[1] and "Check that the server is running" in errors[1]
    reserved.listen()
    proxy.listener = reserved
    assert proxy.works()
    assert [row["outcome"] for row in proxy.stop()] == ["failed"] * 2


def test_an_upstream_that_gives_no_proper_head(cli):
    proxy = Proxy(cli)
    for sent in (b"", b"HTTP/1.1 200 OK\r\nConte", b"hello\r\n", b"HTTP/1.1 -5 What\r\n\r\n"):
        client, served = proxy.ask()
        served.socket.sendall(sent)
        served.close()
        assert client.getresponse().status == 502
    assert [row["outcome"] for row in proxy.stop()] == ["failed"] * 4


@pytest.mark.parametrize("is_reused", [False, True])
def test_a_refusal_that_comes_before_the_request_has_been_taken_passes(cli, is_reused):
    proxy = Proxy(cli)
    client = proxy.client()
    if is_reused:
        client, first = proxy.ask(b"", "/health", "GET")
        first.reply(b"")
        client.getresponse().read()
    client.request("POST", CHAT, b"a" * 20 * MIB)
    # On a slow machine, the first connection is too old to be used again.
    is_open = is_reused and first.file.peek(1)
    served = first if is_open else Served(proxy.listener.accept()[0])
    served.file.readline()
    served.reply(b"wrong key", status="401 Unauthorized")
    served.close()
    reply = client.getresponse()
    assert (reply.status, reply.read()) == (401, b"wrong key")

    client.request("POST", CHAT, b"a" * 20 * MIB)
    proxy.listener.accept()[0].close()
    assert client.getresponse().status == 502 and proxy.works()


def test_a_reply_that_is_cut_off_is_seen_to_be(cli):
    proxy = Proxy(cli)
    client, served = proxy.ask()
    served.stream()
    served.chunks(TOKEN)
    served.socket.sendall(b"99\r\ndata: {")
    served.close()
    token, error = until_cut(client.getresponse()).split(b"\n\n")[:-1]
    assert token + b"\n\n" == TOKEN and "broke off" in json.loads(error[6:])["error"]["message"]

    client, served = proxy.ask(path="/api/generate")
    served.stream("application/x-ndjson")
    served.close()
    assert "broke off" in json.loads(until_cut(client.getresponse()))["error"]

    client, served = proxy.ask({})
    served.head("application/json", "Content-Length: 99")
    served.socket.sendall(b'{"choi')
    served.close()
    assert until_cut(client.getresponse()) == b'{"choi'

    client, served = proxy.ask()
    served.head(EVENTS)
    served.socket.sendall(TOKEN)
    served.close()
    assert client.getresponse().read() == TOKEN
    assert [row["outcome"] for row in proxy.stop()] == ["failed"] * 4


def test_an_upstream_that_falls_silent(cli):
    proxy = Proxy(cli, "--timeout", "2s")
    waiting, silent = proxy.ask()
    streaming, served = proxy.ask()
    served.stream()
    assert waiting.getresponse().status == 504 and silent.file.read() == b""
    assert b"--timeout" in until_cut(streaming.getresponse())
    assert [row["outcome"] for row in proxy.stop()] == ["failed"] * 2


# ---- Clients that are slow ----


def fill(served, chunk):
    """Sends whole chunks until the proxy takes no more. Returns their number, and the rest."""
    framed, count, rest = b"%x\r\n%s\r\n" % (len(chunk), chunk), 0, b""
    while select.select([], [served.socket], [], 0.5)[1]:
        assert count * len(chunk) < 100 * MIB
        count, rest = count + (not rest), rest or framed
        rest = rest[served.socket.send(rest) :]
    return count, rest


def test_a_slow_client_holds_back_only_its_own_stream(cli):
    proxy = Proxy(cli)
    assert proxy.works()
    before_kib = peak_memory_kib(proxy.process.pid)
    client, served = proxy.ask()
    served.stream()
    chunk = event({"content": "a" * 3000})
    count, rest = fill(served, chunk)
    assert proxy.works()
    if b"__asan_init" not in Path(cli.binary).read_bytes():  # It keeps what has been freed.
        assert peak_memory_kib(proxy.process.pid) - before_kib < growth_limit_kib(cli.binary)
    reply = client.getresponse()
    assert reply.read((count - 1) * len(chunk)) == chunk * (count - 1)
    served.socket.sendall(rest)
    served.chunks(DONE, b"")
    assert reply.read() == chunk + DONE
    assert [*map(counts, proxy.stop())] == [("done", None, None, count)]


def test_a_client_that_takes_nothing_is_dropped(cli):
    proxy = Proxy(cli, "--timeout", "2s")
    _, served = proxy.ask()
    served.stream()
    with pytest.raises(ConnectionError):
        for _ in range(1000):
            served.chunks(event({"content": "a" * 100_000}))
    assert [row["outcome"] for row in proxy.stop()] == ["cancelled"]


def test_only_a_connection_that_brings_no_request_is_idle(cli):
    proxy = Proxy(cli, "--idle-timeout", "1s")
    client, served = proxy.ask()
    silent, dripping = proxy.connect(), proxy.connect()
    dripping.sendall(b"GET / HTTP/1.1\r\n")
    with pytest.raises(ConnectionError):
        for _ in range(300):
            dripping.sendall(b"A: b\r\n")
            time.sleep(0.1)
    assert silent.recv(1) == b""
    served.reply(b"late")
    assert client.getresponse().read() == b"late" and client.sock.recv(1) == b""


# ---- Limits ----


def test_a_large_image_and_a_reply_too_large_to_read_pass(cli):
    proxy = Proxy(cli)
    image = "A" * 20 * MIB
    client, served = proxy.ask({"image": image, "stream": True})
    assert json.loads(served.body)["image"] == image
    served.stream()
    reply, huge = client.getresponse(), event({"content": image})
    served.chunks(huge)
    assert reply.read(len(huge)) == huge
    served.chunks(DONE, b"")
    assert reply.read() == DONE
    assert [*map(counts, proxy.stop())] == [("done", None, None, None)]


def test_what_is_too_large_is_refused_at_once(cli):
    proxy = Proxy(cli, "--max-size", "1")
    for request, status in [
        (post(MIB + 1), 413),
        (b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n200000\r\n", 413),
        (b"GET / HTTP/1.1\r\nA: %s\r\n\r\n" % (b"a" * 66_000), 400),
    ]:
        client = proxy.connect()
        client.sendall(request)
        assert status_of(client) == status
    client, served = proxy.ask(b"a" * MIB)
    served.stream()
    with contextlib.suppress(ConnectionError):
        served.chunks(b"a" * 30 * MIB)
    assert b"broke off" in until_cut(client.getresponse())
    assert proxy.works()


def test_a_client_may_send_only_a_little_ahead_of_its_reply(cli):
    proxy = Proxy(cli)
    client = proxy.connect()
    client.sendall(post(0) + b"GET /next HTTP/1.1\r\n\r\n")
    served = proxy.accept()
    served.reply(b"", "Connection: close")
    served = proxy.accept()
    assert served.line == "GET /next HTTP/1.1"
    with pytest.raises(ConnectionError):
        client.sendall(b"a" * 30 * MIB)
    assert served.file.read() == b"" and proxy.works()


def test_the_bodies_that_wait_are_limited_together(cli):
    proxy = Proxy(cli, "--max-size", "1")
    clients = [proxy.connect() for _ in range(10)]
    for client in clients:
        with contextlib.suppress(ConnectionError):
            client.sendall(post(MIB) + b"a" * (MIB - 1))
    assert status_of(wait_until(lambda: select.select(clients, [], [], 0)[0])[0]) == 413
    assert proxy.works()
    for client in clients:
        client.close()
    assert proxy.works()
    # Those that the upstream has taken do not count.
    for _ in range(10):
        assert len(proxy.ask(b"a" * MIB)[1].body) == MIB


def test_connections_past_the_limit_are_told_so(cli):
    proxy = Proxy(cli, "--max-connections", "2")
    (first, served), _ = proxy.ask(), proxy.ask()
    for _ in range(100):
        client = proxy.client()
        client.request("POST", CHAT, "{}")
        reply = client.getresponse()
        assert reply.status == 503 and "--max-connections" in json.load(reply)["error"]["message"]
    first.close()
    assert served.file.read() == b"" and proxy.works()
    assert len(proxy.stop()) == 2


def test_it_raises_its_limit_on_files_and_says_if_that_is_too_low(cli):
    proxy = Proxy(cli, setup=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 1024)))
    assert b"room for only 280 connections" in proxy.process.err.seen
    assert all(proxy.ask()[1].body for _ in range(50))


@pytest.mark.parametrize("fault", ["hang", "lost"])
def test_a_failing_sensor_does_not_disturb_traffic(cli, simulate, fault):
    sim = simulate("datacenter", free_calls=True)
    proxy = Proxy(cli)
    sim.fault(0, fault)
    client, served = proxy.ask()
    served.stream()
    reply = client.getresponse()
    for _ in range(40):
        served.chunks(TOKEN)
        assert reply.read1() == TOKEN
        time.sleep(0.05)
    served.chunks(event(usage=usage(1, 40)), DONE, b"")
    assert reply.read() == DONE
    (row,) = proxy.stop()
    assert counts(row) == ("done", 1, None, 40) and not row["complete"]


# ---- Options ----


def test_bad_options_are_refused_with_the_fix(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        for arguments, status, fix in [
            ("", 2, "add --upstream"),
            (f"--upstream https://{address}", 2, "plain http:// port"),
            (f"--upstream {address}", 2, "http://HOST:PORT"),
            (f"--upstream http://{address}/v1", 2, "leave out the path"),
            (f"--upstream http://me:secret@{address}", 2, "leave out the user"),
            ("--upstream http://127.0.0.1:99999", 2, "from 1 to 65535"),
            (f"--upstream http://{address} --listen here", 2, "[HOST]:PORT"),
            (f"--upstream http://{address} --max-size 9999", 2, "at most"),
            (f"--upstream http://{address} --listen {address}", 1, "Choose another port"),
        ]:
            done = cli.run("proxy", *arguments.split())
            assert done.returncode == status and fix.encode() in done.stderr, arguments
            assert b"secret" not in done.stderr
    done = cli.run("proxy", "--upstream", f"http://{address}", "--listen", address)
    assert done.returncode == 2 and b"a port of its own" in done.stderr
