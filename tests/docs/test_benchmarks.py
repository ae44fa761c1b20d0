"""The benchmarks are too slow to run here, but the programs that they start must be built."""

import os

from paths import BUILD, ROOT


def test_each_c_benchmark_is_built():
    sources = list((ROOT / "bench").glob("*.c"))
    assert sources
    for source in sources:
        assert os.access(BUILD / "bench" / f"bench_{source.stem}", os.X_OK), source
