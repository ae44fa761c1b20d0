"""The hardware test's own rows in a joules record. Readers skip rows of a type they do not know."""

import collections
import contextlib
import datetime
import json
import sys
import traceback
import uuid
from pathlib import Path

ROW_TYPE = "hardware_test"


class Recording:
    def __init__(self, path):
        self.path = Path(path)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.touch()  # A bad path is refused now, not after the first minute's work.
        self.run_id = uuid.uuid4().hex[:12]
        self.held, self.earlier_size = [], self.path.stat().st_size

    def add(self, part, **fields):
        """Writes a row at once, unless the meter has yet to write the one that must come first."""
        now = datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="milliseconds")
        row = {"type": ROW_TYPE, "run_id": self.run_id, "ts": now.replace("+00:00", "Z")}
        self.held.append(json.dumps({**row, "part": part, **fields}, separators=(",", ":")) + "\n")
        if self.path.stat().st_size > self.earlier_size:
            self.flush()

    def flush(self):
        # Each row is one write, as the meter's are, so the two never cut into each other.
        with self.path.open("ab", buffering=0) as file:
            while self.held:
                file.write(self.held.pop(0).encode())

    @contextlib.contextmanager
    def attempt(self, name):
        """Announces a part of the test. If it raises, that is recorded and the test goes on."""
        print(f"test-hardware: {name}", file=sys.stderr, flush=True)
        try:
            yield
        except Exception:
            traceback.print_exc()
            self.add("error", name=name, traceback=traceback.format_exc())


def last_run(path):
    """The rows of a record's last hardware test, by their `part` or else their `type`."""
    rows = [json.loads(line) for line in Path(path).read_text().splitlines()]
    run_id = next((row["run_id"] for row in reversed(rows) if row["type"] == ROW_TYPE), None)
    parts = collections.defaultdict(list)
    for row in rows:
        if row["run_id"] == run_id:
            parts[row["part"] if row["type"] == ROW_TYPE else row["type"]].append(row)
    return parts
