/*
 * Devices are probed one after another, because a driver serialises its calls and one experiment
 * would show up in another's timings. Each pass runs on a thread of its own, while the main thread
 * shows progress, answers signals and gives up a device that hangs.
 */
#include "probe/probe.h"

#include "base/duration.h"
#include "base/json.h"
#include "base/status.h"
#include "probe/report.h"
#include "process/child.h"
#include "render/destination.h"
#include "render/message.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define LOAD_GRACE_NS (2 * NS_PER_S)

enum { TICK_MS = 20, HANG_TICKS = 5000 / TICK_MS };

struct probe {
    const struct probe_options *options;
    struct hardware hardware;
    struct probe_capture **captures; /* Without those that hung, whose threads still own them. */
    size_t capture_count;
    struct child load; /* Its pid is 0 if there is none. */
    struct destination fixture;
    int ending_signal;
    bool hung, failed;
};

struct pass_task {
    struct probe_capture *capture;
    int pass;
    atomic_bool done;
};

static int64_t thread_cpu_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * NS_PER_S + time.tv_nsec;
}

static void tick(struct probe *probe)
{
    signals_wait(NULL, 0, joules_now_ns() + TICK_MS * NS_PER_MS);
    struct signal_info info;
    while (signals_take(&info))
        if (signal_asks_to_end(info.number))
            probe->ending_signal = info.number;
        else if (info.number == SIGTSTP)
            signals_suspend();
    child_update(&probe->load);
}

static void *run_task(void *argument)
{
    struct pass_task *task = argument;
    probe_capture_pass(task->capture, task->pass);
    task->done = true;
    return NULL;
}

/* False if the device hung. */
static bool supervise(struct probe *probe, struct pass_task *task)
{
    struct probe_capture *capture = task->capture;
    const struct channel *channel = &capture->port->channel;
    const char *kind = joules_kind_name(channel->kind), *shown = capture->activity;
    unsigned heartbeat = 0;
    for (int silent_ticks = 0; !task->done; silent_ticks++) {
        tick(probe);
        capture->cancelled = probe->ending_signal != 0;
        capture->load_ended = probe->load.exited;
        if (capture->activity != shown) {
            shown = capture->activity;
            say("%s%d: %s", kind, channel->index, shown);
        }
        if (capture->heartbeat != heartbeat) {
            heartbeat = capture->heartbeat;
            silent_ticks = 0;
        } else if (silent_ticks > HANG_TICKS) {
            say("%s%d: the driver has stopped answering; look for errors in dmesg", kind,
                channel->index);
            capture->cancelled = true;
            return false;
        }
    }
    return true;
}

static void run_pass(struct probe *probe, int pass)
{
    size_t kept = 0;
    for (size_t i = 0; i < probe->capture_count; i++) {
        struct probe_capture *capture = probe->captures[i];
        if (pass == PASS_FIRST && probe->ending_signal) {
            free(capture); /* Never begun, so there is nothing to report. */
            continue;
        }
        pthread_t thread;
        struct pass_task *task = calloc(1, sizeof *task);
        if (task)
            *task = (struct pass_task){capture, pass};
        capture->activity = NULL;
        if (probe->ending_signal || capture->fault) {
            /* It keeps what the first pass found. */
        } else if (!task || !thread_start(&thread, "joules-probe", run_task, task)) {
            capture->fault = "no thread could be started";
        } else if (supervise(probe, task)) {
            pthread_join(thread, NULL);
        } else {
            pthread_detach(thread);
            probe->hung = probe->failed = true;
            continue;
        }
        free(task);
        probe->failed |= capture->fault != NULL;
        if (probe->ending_signal && !capture->fault && (capture->cancelled || capture->has_load))
            capture->fault = "it was interrupted";
        probe->captures[kept++] = capture;
    }
    probe->capture_count = kept;
}

static void stop_load(struct probe *probe)
{
    struct child *load = &probe->load;
    if (load->exited && !probe->ending_signal) {
        struct text lines = {0};
        child_explain_failure(load, &lines);
        message_add(&lines, "warning: the load ended before the probe did, with status %d",
                    load->status);
        message_print(&lines);
        text_free(&lines);
        probe->failed |= load->status != 0;
    }
    child_end(load, SIGTERM, LOAD_GRACE_NS, -1);
}

static bool meter_has(joules_meter *meter, const struct channel *channel)
{
    const joules_device *device;
    for (size_t i = 0; (device = joules_meter_device(meter, i)); i++)
        if (strcmp(device->id, channel->id) == 0)
            return true;
    return false;
}

static bool add_captures(struct probe *probe, joules_meter *meter)
{
    static struct probe_clock clock = {.thread_cpu_ns = thread_cpu_ns,
                                       .sleep_until = sleep_until_ns};
    clock.time = system_clock;
    probe->capture_count = 0;
    /* NOLINTNEXTLINE(bugprone-sizeof-expression): an array of pointers is meant. */
    probe->captures = calloc(probe->hardware.port_count + 1, sizeof *probe->captures);
    for (size_t i = 0; probe->captures && i < probe->hardware.port_count; i++) {
        const struct port *port = &probe->hardware.ports[i];
        if (!meter_has(meter, &port->channel))
            continue;
        struct probe_capture *capture = calloc(1, sizeof *capture);
        if (!capture)
            return false;
        capture->port = port;
        capture->clock = &clock;
        capture->duration_ns = probe->options->duration_ns;
        capture->has_load = probe->load.pid != 0;
        probe->captures[probe->capture_count++] = capture;
    }
    return probe->captures != NULL;
}

/* A meter, opened for a moment, picks the devices, so that --gpus means what it does elsewhere. */
static bool choose_devices(struct probe *probe, const joules_config *config)
{
    joules_meter *meter;
    if (joules_meter_open(config, &meter) != 0) {
        say("%s", joules_last_error());
        return false;
    }
    struct text lines = {0};
    const joules_notice *notice;
    for (size_t i = 0; (notice = joules_meter_notice(meter, i)); i++)
        if (notice->warning)
            message_add_notice(&lines, notice);
    message_print(&lines);
    text_free(&lines);

    struct notices repeated = {0};
    bool ready = joules_meter_device_count(meter) == 0 ||
                 (hardware_open(&probe->hardware, &repeated) == 0 && add_captures(probe, meter));
    notices_free(&repeated);
    joules_meter_close(meter);
    if (!ready)
        say("%s", joules_strerror(JOULES_ENOMEM));
    else if (probe->capture_count == 0)
        say("there is no sensor to probe; 'joules doctor' says why, and what to do");
    return ready && probe->capture_count > 0;
}

static size_t count_gpus(const struct probe *probe)
{
    size_t count = 0;
    for (size_t i = 0; i < probe->capture_count; i++)
        count += probe->captures[i]->port->channel.kind == JOULES_KIND_GPU;
    return count;
}

static bool open_fixture(struct probe *probe)
{
    const char *path = probe->options->save_path;
    if (!path)
        return true;
    if (count_gpus(probe) == 0) {
        say("--save keeps GPU readings, and there is no GPU to probe");
        return false;
    }
    return destination_open(&probe->fixture, path, (struct file_kind){".csv", "# gpu="}) == 0;
}

static void save_fixture(struct probe *probe)
{
    struct text csv = {0};
    probe_add_fixture(&csv, probe->captures, probe->capture_count);
    probe->failed |= !destination_write(&probe->fixture, &csv);
    text_free(&csv);
}

static void announce(const struct probe *probe)
{
    size_t gpus = count_gpus(probe);
    if (gpus == 0)
        return;
    bool lossy = false;
    for (size_t i = 0; i < probe->capture_count; i++)
        lossy |= probe->captures[i]->port->channel.counter_lossy;
    say("probing %zu GPU%s, about %.0f s each%s", gpus, gpus > 1 ? "s in turn" : "",
        seconds(probe->options->duration_ns), gpus > 1 ? " (--gpus chooses fewer)" : "");
    say("warning: %s, so other meters %s read low while the probe runs",
        lossy ? "on GeForce and workstation boards each read of the counter destroys energy"
              : "on some boards each read of the counter destroys energy",
        lossy ? "will" : "may");
}

static void add_report(const struct probe *probe, struct text *out)
{
    if (!probe->options->json) {
        for (size_t i = 0; i < probe->capture_count; i++) {
            text_add(out, i > 0 ? "\n" : "");
            probe_add_text(out, probe->captures[i]);
        }
        return;
    }
    json_begin_object(out, NULL);
    json_text(out, "version", joules_version());
    json_begin_array(out, "devices");
    for (size_t i = 0; i < probe->capture_count; i++)
        probe_add_json(out, probe->captures[i]);
    json_end_array(out);
    json_end_object(out);
    text_add(out, "\n");
}

static bool prepare(struct probe *probe, const struct arguments *arguments)
{
    /* Our stdout is the report's, so the load writes to stderr. */
    static const int streams[] = {-1, STDERR_FILENO, -1};
    char *const *command = arguments->operands;
    if (!signals_open())
        return false;
    if (command[0] && !child_prepare(&probe->load, command, streams, OUR_GROUP)) {
        say("cannot start the probe: %s", strerror(errno));
        return false;
    }
    return choose_devices(probe, arguments->config) && open_fixture(probe);
}

int probe_machine(const struct probe_options *options, const struct arguments *arguments,
                  struct text *out)
{
    struct probe probe = {options};
    bool ready = prepare(&probe, arguments);
    if (ready) {
        announce(&probe);
        run_pass(&probe, PASS_FIRST);
    }
    if (ready && probe.load.pid != 0 && !probe.ending_signal) {
        child_start(&probe.load);
        run_pass(&probe, PASS_LOADED);
    }
    stop_load(&probe);
    if (ready)
        add_report(&probe, out);
    if (ready && options->save_path)
        save_fixture(&probe);
    destination_close(&probe.fixture);

    for (size_t i = 0; i < probe.capture_count; i++) {
        probe_capture_free(probe.captures[i]);
        free(probe.captures[i]);
    }
    free(probe.captures);
    if (!probe.hung)
        hardware_close(&probe.hardware);
    if (probe.ending_signal)
        return STATUS_SIGNALLED + probe.ending_signal;
    return !ready || probe.failed ? STATUS_FAILED : 0;
}
