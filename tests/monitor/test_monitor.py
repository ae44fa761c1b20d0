"""joules monitor: in tmux, on a bare terminal, and into a pipe."""

import json
import os
import pwd
import re
import shlex
import shutil
import signal
import termios
from urllib.parse import unquote

import pytest
from cli_harness import PATIENCE_S, Tmux, fields, number, wait_until
from rapl import Powercap
from serve_harness import OUTSIDER, needs_root

needs_tmux = pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
BUSY = "datacenter:idle_w=420"
GPU_ROW = r"^gpu{} .* 4[12]\d/700W +■+·+ +▅+ +[\d.]+k?J +\d+% +[\d.]+/80G +\d+C"
NO_PID = 5_000_000  # Above what Linux allows.
LEAVE = b"\x1b[?7h\x1b[?25h\x1b[?1049l"


def monitor_in_tmux(cli, columns=80, lines=24, **variables):
    cli.env.pop("NO_COLOR", None)
    settings = [f"{name}={value}" for name, value in {"LC_ALL": "C.UTF-8", **variables}.items()]
    command = shlex.join(["env", *settings, cli.binary, "monitor", "--window", "0.2"])
    return Tmux(cli, f"echo before; {command}; echo status=$?; read a", columns, lines)


@needs_tmux
@pytest.mark.parametrize(("columns", "lines"), [(80, 24), (200, 50)])
@pytest.mark.parametrize("gpus", [1, 8])
def test_everything_fits(cli, simulate, gpus, columns, lines):
    sim = simulate(f"{BUSY}*{gpus}")
    sim.throttle(0, 0x40)
    for gpu in range(gpus):
        sim.add_process(gpu, NO_PID + gpu, b"python", 3 << 30)
    tmux = monitor_in_tmux(cli, columns, lines)
    screen = tmux.expect(rf"^total .*/{700 * gpus}W .*▅▅▅ +[\d.]+k?J")
    assert screen.startswith("joules monitor")
    assert "NVIDIA H100 80GB HBM3" in screen
    assert re.search("^gpu0 .* thermal$", screen, re.MULTILINE)
    for gpu in range(gpus):
        assert re.search(GPU_ROW.format(gpu), screen, re.MULTILINE), screen
        assert re.search(rf"^gpu{gpu} +{NO_PID + gpu} +3072MiB  python$", screen, re.MULTILINE)
    assert "\x1b[" in tmux.screen("-e").decode()

    tmux("send-keys", "q")
    assert re.match(r"before\njoules_energy total:", tmux.expect("^status=0$"))


@needs_tmux
def test_resizing(cli, simulate):
    simulate(f"{BUSY}*8")
    tmux = monitor_in_tmux(cli)
    tmux.expect(GPU_ROW.format(7))
    tmux("resize-window", "-x", "150", "-y", "40")
    tmux.expect(r"^gpu7 +NVIDIA H100")
    tmux("resize-window", "-x", "30", "-y", "8")
    assert tmux.expect(r"^and 5 more\ntotal ").startswith("joules monitor")
    tmux("resize-window", "-x", "1", "-y", "1")
    tmux("resize-window", "-x", "80", "-y", "24")
    tmux.expect(GPU_ROW.format(7))


@needs_tmux
@pytest.mark.parametrize(("fault", "state"), [("lost", "lost"), ("hang", "no-data")])
def test_a_failed_gpu_shows_while_the_rest_go_on(cli, simulate, fault, state):
    sim = simulate(f"{BUSY}*2")
    tmux = monitor_in_tmux(cli)
    tmux.expect(GPU_ROW.format(0))
    sim.fault(0, fault)
    sim.set_power(650, gpu=1)
    tmux.expect(rf"^gpu0 +- .* {state}\ngpu1 +6[45]\d/700W ")
    tmux.expect(r"^total +6[45]\d/1400W .* partial\nwarning: GPU 0 ")
    tmux("send-keys", "q")
    assert "complete:false" in tmux.expect("^status=0$", "-J")


@needs_tmux
def test_no_sensor(cli):
    screen = monitor_in_tmux(cli).expect(r"(?s)No energy sensor.*RAPL.*modprobe")
    assert not re.search(r"\d[WJ]\b", screen)


@needs_tmux
def test_cpu_zones_beside_a_gpu(cli, simulate, sysfs):
    simulate(BUSY)
    tree = Powercap(sysfs)
    tree.add("intel-rapl:0", "package-0", power_w=55)
    with tree.running():
        screen = monitor_in_tmux(cli).expect(r"^cpu0\* +5\dW .*\ntotal +4[12]\d/700W")
    assert "* not in the total" in screen


@needs_tmux
@pytest.mark.parametrize(("locale", "shown"), [("C", "?"), ("C.UTF-8", "é")])
def test_no_colour_other_locales_and_hostile_names(cli, simulate, locale, shown):
    simulate(BUSY).add_process(0, 7, 'é"\x1b[2J\n'.encode() + b"\xff" + b"x" * 200)
    tmux = monitor_in_tmux(cli, LC_ALL=locale, NO_COLOR=1)
    screen = tmux.expect(r"(?s)\d/700W.*xxx$", "-e")
    assert "\x1b" not in screen
    assert screen.isascii() == (locale == "C")
    assert f'MiB  {shown}"\\x1b[2J\\x0a\\xffxxx' in screen
    assert screen.startswith("joules monitor")


def is_cooked(terminal):
    both = termios.ICANON | termios.ECHO
    return termios.tcgetattr(terminal.fd)[3] & both == both


@pytest.mark.parametrize("ending", [b"q", b"\x03", b"\x1c", signal.SIGTERM, signal.SIGHUP, None])
@pytest.mark.darwin_too
def test_every_exit_restores_the_terminal_and_no_frame_clears_it(cli, simulate, ending):
    simulate(BUSY)
    command = [cli.binary, "monitor", "-w", "0.1", *([] if ending else ["--count", "10"])]
    job, terminal = cli.in_terminal(command, env={**cli.env, "TERM": "xterm"})
    terminal.expect(rb"(?s)\d/700W.*\x1b\[H")
    if ending:
        assert not is_cooked(terminal)
        terminal.type(ending) if isinstance(ending, bytes) else job.send_signal(ending)
    terminal.expect(re.escape(LEAVE) + rb"joules_energy total:")
    assert (job.wait(PATIENCE_S), is_cooked(terminal)) == (0, True)
    assert b"\x1b[2J" not in terminal.seen


@pytest.mark.darwin_too
def test_ctrl_z_gives_the_terminal_back(cli, simulate):
    simulate(BUSY)
    shell = cli.shell()
    shell.type(b"TERM=xterm $J monitor -w 60\n")
    shell.expect(rb"/80G")
    shell.type(b"\x1a")
    shell.expect(rb"(?s)" + re.escape(LEAVE) + rb".*Stopped.*prompt> ")
    shell.type(b"fg\n")
    shell.expect(rb"(?s)\x1b\[\?1049h.*/80G")
    shell.type(b"q")
    shell.expect(rb"(?s)joules_energy.*prompt> ")
    shell.type(b"stty -a\n")
    shell.expect(rb" icanon .* echo ")


@pytest.mark.darwin_too
def test_in_the_background_it_prints_rows_and_can_be_killed(cli, simulate):
    simulate(BUSY)
    shell = cli.shell()
    shell.type(b"TERM=xterm $J monitor -w 0.1\n")
    shell.expect(rb"/80G")
    shell.type(b"\x1a")
    shell.expect(rb"(?s)Stopped.*prompt> ")
    shell.type(b"bg\n")
    shell.expect(rb"window:\d+ elapsed:")
    shell.type(b"kill %1\n")
    shell.expect(rb"joules_energy total:")
    assert shell.seen.count(b"\x1b[?1049h") == 1


def test_a_gpu_that_was_lost_beforehand_marks_every_row(cli, simulate):
    simulate("datacenter*2").fault(0, "lost")
    result = cli.run("monitor", "-w", "0.1", "-n", "1")
    assert re.search(rb"avg_power:[67]\d.* complete:false gpu1:", result.stdout)


def test_a_pipe_gets_a_plain_row_for_each_window(cli, simulate):
    simulate(f"datacenter,{BUSY}")
    result = cli.run("monitor", "--gpu", "1", "--window", "0.25", "--count", "4")
    lines = [
        dict(word.split(":") for word in line.split())
        for line in result.stdout.decode().splitlines()
    ]
    assert [(line["window"], line["elapsed"]) for line in lines] == [
        (str(n), f"{(n + 1) / 4:.3f}s") for n in range(4)
    ]
    for line in lines:
        assert number(line["energy"]) == pytest.approx(105, rel=0.01)
        assert number(line["gpu1"]) == pytest.approx(420, rel=0.01)
        assert "gpu0" not in line
    assert number(lines[-1]["total"]) == pytest.approx(420, rel=0.01)
    assert number(fields(result.stderr)["total"]) >= round(number(lines[-1]["total"])) - 1


def test_json_has_what_the_screen_has(cli, simulate):
    sim = simulate(f"{BUSY},estimate-only")
    sim.throttle(0, 0x4)
    sim.add_process(0, 7, b'"\x1b\xff', 5)
    result = cli.run("monitor", "--json", "-w", "0.2", "-n", "3")
    windows = [json.loads(line) for line in result.stdout.splitlines()]
    last, (gpu, guessed) = windows[-1], windows[-1]["devices"]
    assert sum(row["energy_j"] for row in windows) == pytest.approx(
        last["total_energy_j"], abs=0.01
    )
    assert last["total_energy_j"] == gpu["total_energy_j"] == pytest.approx(252, rel=0.01)
    assert (gpu["state"], gpu["power_limit_w"], last["power_limit_w"]) == ("capped", 700, 700)
    assert gpu["processes"] == [{"pid": 7, "name": '"\x1b\ufffd', "memory_bytes": 5}]
    assert {"name", "utilization_pct", "memory_total_bytes", "temperature_c"} < set(gpu)
    assert (guessed["energy_j"], guessed["state"]) == (None, "estimate")


USER = pwd.getpwuid(os.getuid()).pw_name
COMMAND = "sh -c cat; : a:b,c --hf-token ***"


def start_on(cli, sim, gpu, name=b"/bin/sh", **settings):
    job = cli.spawn(["sh", "-c", "cat; :", "a:b,c", "--hf-token", "opensesame"], **settings)
    sim.add_process(gpu, job.pid, name, 3 << 30)
    return job.pid


@pytest.fixture
def sharers(cli, simulate):
    """Two that compute on GPU 0, and one on GPU 1 beside one that only draws."""
    sim = simulate("datacenter*2")
    sim.add_process(1, NO_PID, b"Xorg", graphics=True)
    return [start_on(cli, sim, gpu) for gpu in (0, 0, 1)]


@needs_tmux
def test_the_screen_has_users_and_commands_and_marks_a_shared_gpu(cli, sharers):
    line = rf"^gpu1 +{sharers[2]}  {USER[:10]} +3072MiB  {re.escape(COMMAND)}$"
    screen = monitor_in_tmux(cli).expect(rf"^gpu0\+ [\s\S]*{line}")
    assert "\n+ shared" in screen and "gpu1+" not in screen


def test_rows_and_json_have_them_too(cli, sharers):
    row = cli.run("monitor", "-w", "0.1", "-n", "1").stdout.decode()
    found = dict(word.split(":") for word in row.split())
    assert [*map(unquote, found[f"gpu0_pid{sharers[1]}"].split(","))] == [USER, "3072MiB", COMMAND]
    assert found["gpu0_shared"] == "true" and "gpu1_shared" not in found
    first, second = json.loads(cli.run("monitor", "--json", "-w", "0.1", "-n1").stdout)["devices"]
    assert first["shared"] and "shared" not in second
    assert [(each["pid"], each["user"], each["command"]) for each in first["processes"]] == [
        (pid, USER, COMMAND) for pid in sharers[:2]
    ]


@needs_root
def test_another_users_command_is_only_its_program(cli, simulate):
    pid = start_on(cli, simulate(), 0, **OUTSIDER, cwd="/")
    user = pwd.getpwuid(OUTSIDER["user"]).pw_name
    assert f"_pid{pid}:{user},3072MiB,sh\n".encode() in cli.run("monitor", "-w.1", "-n1").stdout


def test_a_pid_that_is_another_programs_here_gets_no_user(cli, simulate):
    pid = start_on(cli, simulate(), 0, b"python")
    assert f"_pid{pid}:,3072MiB,python\n".encode() in cli.run("monitor", "-w.1", "-n1").stdout


def test_no_sensor_gives_rows_without_figures(cli):
    result = cli.run("monitor", "-w", "0.1", "-n", "1")
    assert (result.returncode, result.stdout) == (0, b"window:0 elapsed:0.1s\n")
    assert b"no energy sensor" in result.stderr


def test_a_reader_that_has_gone_ends_it(cli, simulate):
    simulate()
    job = cli.start("monitor", "-w", "0.05")
    job.out.expect(rb"window:0")
    job.stdout.close()
    assert job.wait(PATIENCE_S) == 0
    assert "total" in fields(job.err.rest())


@pytest.mark.darwin_too
def test_a_reader_that_is_stuck_does_not_hold_off_term(cli, simulate):
    sim = simulate("datacenter*64", free_calls=True)
    job = cli.start("monitor", "--json", "-w", "0.01")
    wait_until(lambda: sim.calls(0, "other") > 100)
    job.terminate()
    assert job.wait(PATIENCE_S) == 0


def test_a_full_disk_is_an_error(cli, simulate):
    simulate()
    with open("/dev/full", "w") as full:
        result = cli.run("monitor", "-w", "0.05", stdout=full)
    assert (result.returncode, b"No space left" in result.stderr) == (1, True)


@pytest.mark.parametrize("value", ["soon", "0", "-1", "0.001"])
@pytest.mark.parametrize("option", ["--window", "--count"])
def test_bad_numbers_are_refused_by_name(cli, option, value):
    result = cli.run("monitor", option, value)
    assert (result.returncode, option.encode() in result.stderr) == (2, True)
