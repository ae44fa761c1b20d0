"""The Python package's records keep to the schema."""

import pytest
from record_schema import check
from sdk_child import python

PROGRAM = """
import joules, time
with joules.Meter("r.jsonl", labels={"a": 7}, region="FR", interval=0.05, telemetry="all") as meter:
    for n in range(2):
        with meter.step(n, units=8), meter.window("forward"):
            time.sleep(0.06)
    for _ in range(200_000):
        with meter.window("tiny"):
            pass
"""


@pytest.mark.parametrize("boards", ["datacenter,geforce", ""])
def test_a_meter_writes_to_the_schema(env, simulate, tmp_path, boards):
    simulate(boards)
    done = python(PROGRAM, env=env, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    lines = (tmp_path / "r.jsonl").read_text().splitlines(keepends=True)
    summed = [line for line in lines if '"summed":' in line]
    others = [line for line in lines if '"name":"tiny"' not in line]
    (tmp_path / "some.jsonl").write_text("".join(others[:20] + summed[:2] + others[-3:]))
    assert len(check(tmp_path / "some.jsonl")) == 7
