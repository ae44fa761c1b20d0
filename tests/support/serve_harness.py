"""Starts `joules serve`, talks to it, and stands in for an ordinary user."""

import http.client
import json
import os
import re
import shutil
import socket

import pytest
from cli_harness import PATIENCE_S
from rapl import Powercap

GROUP = 64123
MEMBER = {"user": 65534, "group": 65534, "extra_groups": [GROUP]}
OUTSIDER = {"user": 65534, "group": 65534, "extra_groups": []}
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")


def two_sockets(root):
    """100 W with 20 W of memory, and 60 W without; the first wraps early."""
    powercap = Powercap(root)
    powercap.add("intel-rapl:0", "package-0", 100, wraps_after_j=50)
    powercap.add("intel-rapl:0:0", "core", 70)
    powercap.add("intel-rapl:0:1", "dram", 20)
    powercap.add("intel-rapl:1", "package-1", 60)
    return powercap


def denied_view(public):
    """The same machine as an ordinary user sees it: the zones' names, and closed counters."""
    for zone in two_sockets(public / "sys").zones.values():
        zone.counter.chmod(0o400)
    return str(public / "sys")


def as_user(cli, public, user, relay_path):
    """The binary and the settings with which `user` runs it beside the relay."""
    binary = shutil.copy(cli.binary, public)
    env = {"JOULES_SOCKET": str(relay_path), "JOULES_SYSFS_ROOT": denied_view(public)}
    return binary, {**user, "env": {**env, "CUDA_VISIBLE_DEVICES": ""}, "cwd": public}


class UnixConnection(http.client.HTTPConnection):
    def __init__(self, path):
        super().__init__("localhost")
        self.path = path

    def connect(self):
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.connect(str(self.path))
        self.sock.settimeout(PATIENCE_S)


class Relay:
    def __init__(self, cli, path, *options, **settings):
        self.path = path
        self.process = cli.start("serve", "--socket", path, *options, **settings)
        self.greeting = self.process.err.expect(rb"relay at .*\n")[0].decode()

    def ask(self, target, method="GET", body=None):
        """The status, and the body if it has one."""
        connection = UnixConnection(self.path)
        try:
            connection.request(method, target, body)
            reply = connection.getresponse()
            content = reply.read()
        finally:
            connection.close()
        return reply.status, json.loads(content) if content else None

    def get(self, target):
        status, content = self.ask(target)
        assert status == 200, content
        return content

    def connect(self):
        connection = UnixConnection(self.path)
        connection.connect()
        return connection.sock


SAMPLE = re.compile(r'([a-zA-Z_]\w*)(?:\{((?:[a-zA-Z_]\w*="(?:[^"\\\n]|\\[\\"n])*",?)+)\})? (\S+)')
LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


class Page:
    """A page of metrics, read strictly."""

    def __init__(self, content):
        self.text = content.decode()
        self.samples = []
        types = re.findall(r"^# TYPE (\w+) (?:counter|gauge)$", self.text, re.MULTILINE)
        for name in re.findall(r"^# TYPE (\w+) histogram$", self.text, re.MULTILINE):
            types += [f"{name}_{part}" for part in ("bucket", "sum", "count")]
        assert self.text.endswith("\n") and len(types) == len(set(types))
        for line in self.text.split("\n")[:-1]:
            if not line.startswith("#"):
                name, labels, value = SAMPLE.fullmatch(line).groups()
                pairs = LABEL.findall(labels or "")
                assert name in types and len(dict(pairs)) == len(pairs)
                labels = {key: json.loads(f'"{text}"', strict=False) for key, text in pairs}
                assert (name, labels) not in [sample[:2] for sample in self.samples]
                self.samples.append((name, labels, float(value)))

    def select(self, name, /, **wanted):
        return [
            (labels, value)
            for found, labels, value in self.samples
            if found == name and wanted.items() <= labels.items()
        ]

    def values(self, name, /, **wanted):
        return [value for _, value in self.select(name, **wanted)]

    def value(self, name, /, **wanted):
        (value,) = self.values(name, **wanted)
        return value


class Endpoint:
    """That of a process which was started with `--prometheus :0`."""

    def __init__(self, process):
        self.process = process
        line = process.err.expect(rb"prometheus endpoint at http://127\.0\.0\.1:(\d+)/metrics\n")
        self.port = int(line[1])

    def fetch(self, path, method="GET"):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_S)
        try:
            connection.request(method, path)
            reply = connection.getresponse()
            return reply.status, reply.getheader("Content-Type"), reply.read()
        finally:
            connection.close()

    def scrape(self):
        status, kind, content = self.fetch("/metrics")
        assert (status, kind) == (200, "text/plain; version=0.0.4; charset=utf-8")
        return Page(content)

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), PATIENCE_S)
