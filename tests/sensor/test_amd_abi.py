"""Our gpu_metrics layouts, held against the kernel's own header."""

import os
import re
import subprocess

import pytest
from paths import ROOT

HEADER = ROOT / ".venv" / "kernel" / "kgd_pp_interface.h"
PARSER = ROOT / "src" / "sensor" / "amdgpu_metrics.c"
FIELDS = {
    "METRIC_ENERGY": "uint64_t energy_accumulator",
    "METRIC_CURRENT_W": "uint16_t curr_socket_power",
    "METRIC_AVERAGE_W": "uint16_t average_socket_power",
    "METRIC_HOTSPOT_C": "uint16_t temperature_hotspot",
    "METRIC_BUSY_PCT": "uint16_t average_gfx_activity",
    "METRIC_THROTTLERS": "uint64_t indep_throttle_status",
}

# Every byte of the kernel's struct differs from its neighbours, so a wrong offset shows.
CHECK = """{{
    struct gpu_metrics_v{format}_{revision} table;
    for (size_t i = 0; i < sizeof table; i++)
        ((uint8_t *)&table)[i] = i % 251;
    table.common_header = (struct metrics_table_header){{sizeof table, {format}, {revision}}};
    struct gpu_metrics ours;
    metrics_parse((uint8_t *)&table, sizeof table, &ours);
    {comparisons}
}}"""
COMPARISON = 'if (ours.values[{0}] != {1}) puts("{2}.{3} {0}");'

pytestmark = pytest.mark.skipif(not HEADER.exists(), reason="run `make kernel-header`")


def mismatches(parser_source, directory):
    """The revisions and fields that the parser reads otherwise than the kernel writes them."""
    header = HEADER.read_text()
    sizes = "\n".join(re.findall(r"^#define (?:NUM|MAX)_\w+ \d+$", header, re.MULTILINE))
    pattern = r"^struct (?:metrics_table_header|gpu_metrics_v(\d)_(\d+)) \{.*?^\};"
    structs = list(re.finditer(pattern, header, re.MULTILINE | re.DOTALL))
    assert {("1", str(n)) for n in range(6)} <= {struct.groups() for struct in structs}

    checks = []
    for struct in structs[1:]:
        members, comparisons = " ".join(struct[0].split()), []
        for metric, member in FIELDS.items():
            read = struct[1] == "1" and f"{member};" in members
            value = f"table.{member.split()[1]}" if read else "METRIC_ABSENT"
            comparisons.append(COMPARISON.format(metric, value, *struct.groups()))
        words = {"format": struct[1], "revision": struct[2], "comparisons": "\n".join(comparisons)}
        checks.append(CHECK.format(**words))
    parts = [parser_source, "#include <stdio.h>", sizes, *(struct[0] for struct in structs)]
    (directory / "check.c").write_text("\n".join([*parts, "int main(void) {", *checks, "}"]))
    compiler = [os.environ.get("CC", "cc"), f"-I{ROOT / 'src'}", "check.c", "-o", "check"]
    subprocess.run(compiler, cwd=directory, check=True)
    return subprocess.check_output([directory / "check"], text=True).splitlines()


def test_the_parser_reads_what_the_kernel_writes(tmp_path):
    assert mismatches(PARSER.read_text(), tmp_path) == []


def test_a_wrong_offset_would_be_caught(tmp_path):
    wrong = PARSER.read_text().replace("{88, 10,", "{96, 10,")
    assert mismatches(wrong, tmp_path) == ["1.5 METRIC_ENERGY"]
