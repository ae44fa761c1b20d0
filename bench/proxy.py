"""What `joules proxy` adds to the first token, and what 1,000 streams cost it."""

from __future__ import annotations

import contextlib
import json
import multiprocessing
import re
import resource
import select
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from machine import JOULES, processor_s, show, simulated, status_mib

STREAMS, TOKENS_PER_S, DURATION_S = 1000, 50, 10
TRIALS = 1000
HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
LAST_CHUNK = b"0\r\n\r\n"


def framed(data: str) -> bytes:
    return b"%x\r\ndata: %s\n\n\r\n" % (len(data) + 8, data.encode())


def chunk(**content: object) -> bytes:
    """As long as llama.cpp's."""
    names = {"id": "chatcmpl-" + "x" * 32, "model": "smol.gguf", "system_fingerprint": "b1-3c585b3"}
    fields = {**content, "created": 1798609706, **names, "object": "chat.completion.chunk"}
    return framed(json.dumps(fields, separators=(",", ":")))


TOKEN = chunk(choices=[{"finish_reason": None, "index": 0, "delta": {"content": " capital\n"}}])


def ending(tokens: int) -> bytes:
    usage = {"prompt_tokens": 500, "completion_tokens": tokens}
    return chunk(choices=[], usage=usage) + framed("[DONE]") + LAST_CHUNK


def request(prompt_bytes: int) -> bytes:
    message = {"role": "user", "content": "Some words of a prompt.\n" * (prompt_bytes // 25)}
    body = json.dumps({"model": "smol", "messages": [message], "stream": True}).encode()
    head = b"POST /v1/chat/completions HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n"
    return head % len(body) + body


def undelayed(connection: socket.socket) -> socket.socket:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def read_until(connection: socket.socket, end: bytes, seen: bytes = b"") -> bool:
    while not seen.endswith(end):
        if not (data := connection.recv(1 << 16)):
            return False
        seen = seen[-len(end) :] + data
    return True


def answer_at_once(listener: socket.socket) -> None:
    reply = HEAD + TOKEN + ending(1)
    while True:
        with undelayed(listener.accept()[0]) as connection:
            while read_until(connection, b"true}"):
                connection.sendall(reply)


def answer_in_steps(listener: socket.socket) -> None:
    """Like an engine, it gives every stream a token in each step."""
    streams = [undelayed(listener.accept()[0]) for _ in range(STREAMS)]
    for stream in streams:
        read_until(stream, b"true}")
        stream.sendall(HEAD)
    start_s = time.monotonic()
    for step in range(TOKENS_PER_S * DURATION_S):
        for stream in streams:
            stream.send(TOKEN)
        time.sleep(max(0, start_s + (step + 1) / TOKENS_PER_S - time.monotonic()))
    for stream in streams:
        stream.sendall(ending(TOKENS_PER_S * DURATION_S))
    time.sleep(60)


@contextlib.contextmanager
def upstream(in_steps: bool) -> Iterator[tuple[int, int]]:
    """Its port and its process."""
    with socket.create_server(("127.0.0.1", 0), backlog=STREAMS) as listener:
        server = multiprocessing.get_context("fork").Process(
            target=answer_in_steps if in_steps else answer_at_once, args=[listener]
        )
        server.start()
        try:
            assert server.pid
            yield listener.getsockname()[1], server.pid
        finally:
            server.kill()
            server.join()


@contextlib.contextmanager
def proxy(port: int, record: Path) -> Iterator[tuple[int, int]]:
    """Its port and its process."""
    command = [JOULES, "proxy", "--listen=:0", f"--upstream=http://127.0.0.1:{port}", "-o", record]
    with simulated("datacenter") as env:
        process = subprocess.Popen([*map(str, command)], env=env, stderr=subprocess.PIPE)
        try:
            assert process.stderr
            yield int(re.findall(rb":(\d+) for", process.stderr.readline())[0]), process.pid
        finally:
            process.terminate()
            process.communicate()


def first_token_ms(port: int, question: bytes, reconnects: bool) -> list[float]:
    times_ms = []
    for _ in range(TRIALS // 10 if reconnects else 1):
        start_s = time.perf_counter()
        with undelayed(socket.create_connection(("127.0.0.1", port))) as connection:
            for _ in range(1 if reconnects else TRIALS // 10):
                start_s = start_s if reconnects else time.perf_counter()
                connection.sendall(question)
                seen = b""
                while b"capital" not in seen:
                    seen += connection.recv(1 << 16)
                times_ms.append((time.perf_counter() - start_s) * 1e3)
                read_until(connection, LAST_CHUNK, seen)
                time.sleep(0.001)  # The processes are asleep when a real request comes.
    return times_ms


def measure_latency(record: Path) -> None:
    show("First token, ms", ["direct", "proxied", "added", "added p99"])
    with upstream(in_steps=False) as (port, _), proxy(port, record) as (proxied_port, _):
        for label, prompt_bytes, reconnects in [
            ("a 2 kB prompt", 2000, False),
            ("a 2 kB prompt, on a new connection", 2000, True),
            ("a 100 kB prompt", 100_000, False),
        ]:
            direct_ms, proxied_ms = [], []
            for _ in range(10):
                direct_ms += first_token_ms(port, request(prompt_bytes), reconnects)
                proxied_ms += first_token_ms(proxied_port, request(prompt_bytes), reconnects)
            direct, proxied = (statistics.quantiles(ms, n=100) for ms in (direct_ms, proxied_ms))
            added = [proxied[at] - direct[at] for at in (49, 98)]
            show(label, [direct[49], proxied[49], *added])


def read_streams(port: int) -> int:
    """Returns how many reads that took."""
    streams = [socket.create_connection(("127.0.0.1", port)) for _ in range(STREAMS)]
    open_streams, reads = {stream.fileno(): stream for stream in streams}, 0
    with select.epoll() as ready:
        for stream in streams:
            stream.sendall(request(2000))
            ready.register(stream, select.EPOLLIN)
        while open_streams:
            for fd, _ in ready.poll():
                reads += 1
                data = open_streams[fd].recv(1 << 14)
                assert data
                if data.endswith(LAST_CHUNK):
                    open_streams.pop(fd).close()
    return reads


def measure_streams(record: Path) -> None:
    with upstream(in_steps=True) as (port, server), proxy(port, record) as (proxied_port, pid):
        start_s, used_s = time.monotonic(), processor_s(pid)
        reads = read_streams(proxied_port)
        time_s, used_s = time.monotonic() - start_s, processor_s(pid) - used_s
        peak_mib, sending_s = status_mib(pid, "VmHWM"), processor_s(server)
    rows = [row for row in map(json.loads, record.open()) if row["type"] == "request"]
    assert [row["outcome"] for row in rows] == ["done"] * STREAMS
    tokens = STREAMS * TOKENS_PER_S * DURATION_S
    # If the load falls behind, the share is still that of the rate which was asked for.
    show("", ["tokens/s", "% of core", "us/token", "server's", "peak MiB", "per read"])
    show(
        f"{STREAMS} streams at {TOKENS_PER_S} tokens per second",
        [
            f"{tokens / time_s:.0f}",
            100 * used_s / DURATION_S,
            1e6 * used_s / tokens,
            1e6 * sending_s / tokens,
            peak_mib,
            tokens / reads,
        ],
    )


def main() -> None:
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with tempfile.TemporaryDirectory() as scratch:
        measure_latency(Path(scratch, "latency.jsonl"))
        measure_streams(Path(scratch, "streams.jsonl"))


if __name__ == "__main__":
    main()
