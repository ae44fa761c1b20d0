"""The hardware test's own rows in a joules record. Readers skip rows of a type they do not know."""

import collections
import contextlib
import datetime
import json
import re
import sys
import traceback
import uuid
from pathlib import Path

# A recording is meant to be published, so these replace what tells whose machine it is.
NO_UUID = "GPU-00000000-0000-0000-0000-000000000000"
NO_ONES = {"hostname": "host", "cmd": ["make", "test-hardware"], "labels": {}, "job": None}


def line_of(row):
    return json.dumps(row, separators=(",", ":")) + "\n"


class Recording:
    def __init__(self, path):
        self.path = Path(path)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        # A bad path is refused now, not after the first minute's work.
        self.path.touch(exist_ok=False)
        self.run_id = uuid.uuid4().hex[:12]
        self.held = []

    def add(self, topic, **fields):
        """Writes a row at once, unless the meter has yet to write the one that must come first."""
        now = datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="milliseconds")
        row = {"type": "hardware_test", "run_id": self.run_id, "ts": now.replace("+00:00", "Z")}
        self.held.append(line_of({**row, "topic": topic, **fields}))
        if self.path.stat().st_size > 0:
            self.flush()

    def flush(self):
        # Each row is one write, as the meter's are, so the two never cut into each other.
        with self.path.open("ab", buffering=0) as file:
            while self.held:
                file.write(self.held.pop(0).encode())

    def finish(self, gpu_uuid):
        """Writes what is held, and takes out what identifies the machine and its user."""
        self.flush()
        rows = map(json.loads, self.path.read_text().replace(gpu_uuid, NO_UUID).splitlines())
        rows = [{**row, **NO_ONES} if row["type"] == "session_start" else row for row in rows]
        self.path.write_text("".join(map(line_of, rows)))

    @contextlib.contextmanager
    def attempt(self, name):
        """Announces a part of the test. If it raises, that is recorded and the test goes on."""
        print(f"test-hardware: {name}", file=sys.stderr, flush=True)
        try:
            yield
        except Exception as error:
            traceback.print_exc()
            self.add("error", name=name, error=re.sub(r"/[^\s'\"]+", "PATH", repr(error)))


def read(path):
    """A record's rows, by their `topic` or else their `type`."""
    rows = collections.defaultdict(list)
    for row in map(json.loads, Path(path).read_text().splitlines()):
        rows[row.get("topic", row["type"])].append(row)
    return rows
