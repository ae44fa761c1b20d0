"""A stand-in for zeusd, with a constant power and the faults of a bad peer.

Versions "0.2" and "0.3" only answer /discover as those did, so that a client can refuse them.
"""

from __future__ import annotations

import contextlib
import json
import socketserver
import threading
import time
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlsplit

POWERS_W = {0: (100, 20), 1: (60, None)}  # Package and memory.
RESTING_SHARE = 1e-4


class Zeusd(socketserver.ThreadingUnixStreamServer):
    """`fault` is None, or a function that is given the connection's stream and answers on it."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, path, version="0.5", chunked=False):
        super().__init__(str(path), _Handler)
        self.version, self.chunked = version, chunked
        self.fault = None
        self.discovery = {}  # Overrides.
        self.controls = []
        self.drawn_s = time.monotonic
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def discover(self):
        dram = {cpu: powers[1] is not None for cpu, powers in POWERS_W.items()}
        if self.version == "0.3":
            return {"gpu_ids": [0], "cpu_ids": [*dram], "dram_available": [*dram.values()]}
        return {
            "gpus": [{"id": 0, "name": 'A "board" {with} [marks], \\'}],
            "cpus": [{"id": cpu, "dram_available": has} for cpu, has in dram.items()],
            "enabled_api_groups": ["gpu-control", "gpu-read", "cpu-read"],
            "auth_required": False,
            **self.discovery,
        }

    def rest(self):
        """The counters now barely move outside draw(). A real package's never stands still."""
        rested_s = self.drawn_s()
        self.drawn_s = lambda: rested_s

    def draw(self, duration_s):
        """Draws the energy of exactly that time, however late the sleep ends."""
        before_s, start_s = self.drawn_s(), time.monotonic()
        self.drawn_s = lambda: before_s + min(time.monotonic() - start_s, duration_s)
        time.sleep(duration_s)

    def energy(self, cpu, wanted):
        now_s = self.drawn_s() + RESTING_SHARE * time.monotonic()
        return {
            f"{part}_energy_uj": (
                2**60 + int(power_w * now_s * 1e6) if wanted[part] and power_w else None
            )
            for part, power_w in zip(("cpu", "dram"), POWERS_W[cpu])
        }

    def answer(self, method, path, query):
        if path == "/discover":
            return (404, {}) if self.version == "0.2" else (200, self.discover())
        if method == "POST":
            self.controls.append((path, query))
            return 200, None
        if path != "/cpu/get_cumulative_energy" or set(query) != {"cpu", "dram", "cpu_ids"}:
            return 400, {}
        wanted = {part: query[part] == "true" for part in ("cpu", "dram")}
        return 200, {cpu: self.energy(int(cpu), wanted) for cpu in query["cpu_ids"].split(",")}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        with contextlib.suppress(OSError):
            if fault := self.server.fault:
                fault(self.wfile)
            else:
                query = dict(parse_qsl(url.query))
                self._send(*self.server.answer(self.command, url.path, query))

    do_POST = do_GET

    def _send(self, status, content):
        body = b"" if content is None else json.dumps(content, indent=1).encode()
        framing = f"content-length: {len(body)}"
        if self.server.chunked:
            framing = "transfer-encoding: chunked"
            pieces = [body[at : at + 20] for at in range(0, len(body), 20)]
            body = b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in [*pieces, b""])
        self.wfile.write(f"HTTP/1.1 {status} Status\r\n{framing}\r\n\r\n".encode() + body)
