"""Starts `joules proxy`, and plays both of its peers by hand, one step at a time."""

import http.client
import json
import socket

from cli_harness import PATIENCE_S, rows

CHAT = "/v1/chat/completions"
EVENTS = "text/event-stream"
DONE = b"data: [DONE]\n\n"


def event(*deltas, finish=None, **more):
    choices = [{"delta": delta, "finish_reason": finish} for delta in deltas]
    chunk = {"id": "chat-1", "model": "small", "choices": choices, **more}
    return b"data: %s\n\n" % json.dumps(chunk).encode()


def usage(prompt_tokens, output_tokens, cached_tokens=None):
    details = cached_tokens and {"cached_tokens": cached_tokens}
    counts = {"prompt_tokens": prompt_tokens, "completion_tokens": output_tokens}
    return {**counts, "prompt_tokens_details": details}


class Served:
    """One connection, as the upstream sees it."""

    def __init__(self, connection):
        self.socket = connection
        connection.settimeout(PATIENCE_S)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.file = connection.makefile("rb")

    def read(self):
        self.line = self.file.readline().decode().rstrip()
        self.headers = http.client.parse_headers(self.file)
        self.body = self.file.read(int(self.headers.get("Content-Length", 0)))
        return self

    def head(self, kind, *headers, status="200 OK"):
        lines = [f"HTTP/1.1 {status}", f"Content-Type: {kind}", *headers, "", ""]
        self.socket.sendall("\r\n".join(lines).encode())

    def stream(self, kind=EVENTS, *headers):
        self.head(kind, "Transfer-Encoding: chunked", *headers)

    def chunks(self, *pieces):
        """An empty piece ends the reply."""
        for piece in pieces:
            self.socket.sendall(b"%x\r\n%s\r\n" % (len(piece), piece))

    def reply(self, content, *headers, kind="application/json", **settings):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.head(kind, f"Content-Length: {len(body)}", *headers, **settings)
        self.socket.sendall(body)

    def close(self):
        self.file.close()
        self.socket.close()


class Proxy:
    """With an upstream that the test plays, unless it is given the port of one."""

    def __init__(self, cli, *options, port=None, record=True, **settings):
        self.cli, self.record = cli, cli.directory / "serve.jsonl"
        if not port:
            self.listener = cli.cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
            self.listener.settimeout(PATIENCE_S)
            port = self.listener.getsockname()[1]
        options += ("--output", self.record) * record
        self.process = cli.start(
            "proxy",
            "--listen",
            ":0",
            "--upstream",
            f"http://localhost:{port}",
            *options,
            **settings,
        )
        self.port = int(self.process.err.expect(rb"proxy at http://127\.0\.0\.1:(\d+) for ")[1])

    def connect(self):
        connection = socket.create_connection(("127.0.0.1", self.port), PATIENCE_S)
        return self.cli.cleanup.enter_context(connection)

    def client(self):
        client = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_S)
        self.cli.cleanup.callback(client.close)
        return client

    def accept(self):
        served = Served(self.listener.accept()[0])
        self.cli.cleanup.callback(served.close)
        return served.read()

    def ask(self, content=None, path=CHAT, method="POST", headers=None):
        """Returns the client, and the upstream's side once that has the request."""
        client = self.client()
        content = {"model": "asked", "stream": True} if content is None else content
        body = content if isinstance(content, bytes) else json.dumps(content)
        client.request(method, path, body, headers or {})
        return client, self.accept()

    def works(self):
        client, served = self.ask(b"", "/health", "GET")
        served.reply(b"ok")
        return client.getresponse().read() == b"ok"

    def stop(self):
        """The requests, in the order in which they came."""
        self.process.terminate()
        self.said = self.process.err.rest()
        assert self.process.wait(PATIENCE_S) == 0, self.said
        return sorted(rows(self.record, "request"), key=lambda row: row["start_s"])


def counts(row):
    return row["outcome"], row["prompt_tokens"], row["cached_tokens"], row["output_tokens"]
