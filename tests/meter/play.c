/*
 * Plays a script on a virtual clock and prints what the meter made of it, beside the truth.
 * scenario.py writes the scripts and reads the answers.
 *
 *     play MEAN_DELAY_NS LEAD_NS [OPTION VALUE]... < script
 *
 * The meter opens LEAD_NS into the script, which goes on from "open" once it has.
 */
#include "base/duration.h"
#include "nvsim.h"
#include "virtual_meter.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { WINDOW_LIMIT = 1 << 17, DEVICE_LIMIT = 64 };

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device);
int nvmlDeviceGetTotalEnergyConsumption(void *device, unsigned long long *energy_mj);

static joules_meter *meter;
static struct {
    joules_window *handle;
    double true_j;
    int64_t start_ns, end_ns;
    int gpu; /* Plus 1; or 0 for all. */
    double units;
} windows[WINDOW_LIMIT];
static size_t window_count;
static double run_true_j[DEVICE_LIMIT];
static int64_t script_ns, rival_ns = NEVER, rival_period_ns;

/* A RAPL zone, whose counter is rewritten each millisecond. */
static struct {
    int fd;
    double power_w, energy_j;
    int64_t since_ns;
    bool stuck;
} zone = {-1};

static double zone_j(int64_t time_ns)
{
    return zone.energy_j + zone.power_w * seconds(time_ns - zone.since_ns);
}

static void publish_zone(void)
{
    int64_t now_ns = virtual_clock.now_ns();
    char text[32];
    double energy_uj = fmod(zone_j(max_ns(zone.since_ns, now_ns - now_ns % NS_PER_MS)) * 1e6, 4e9);
    int length = snprintf(text, sizeof text, "%020.0f\n", energy_uj);
    if (zone.fd >= 0 && !zone.stuck && pwrite(zone.fd, text, (size_t)length, 0) != length)
        abort();
}

/* Of one GPU; or of all of them, or the zone where there are none. */
static double true_j(int gpu)
{
    int64_t now_ns = virtual_clock.now_ns();
    return nvsim_gpu_count() > 0 ? nvsim_true_energy_j(gpu, now_ns) : zone_j(now_ns);
}

static void note_truth(double sign)
{
    for (int gpu = 0; gpu < nvsim_gpu_count() || gpu == 0; gpu++)
        run_true_j[gpu] += sign * true_j(gpu);
}

static void print_result(const char *type, size_t id, const joules_result *result, double truth_j)
{
    printf("%s\tid=%zu\tenergy_j=%.17g\terror_j=%.17g\ttrue_j=%.17g\tduration_s=%.17g\t"
           "start_s=%.9f\tpeak_power_w=%g\tenergy_per_unit_j=%.17g\tsettled=%d\tcomplete=%d\tavg_"
           "power_w=%g",
           type, id, result->energy_j, result->error_j, truth_j, result->duration_s,
           seconds(result->start_ns - meter->run.start_ns), result->peak_power_w,
           result->energy_per_unit_j, result->settled, result->complete, result->avg_power_w);
}

static void print_window(const char *type, size_t id)
{
    joules_result result;
    if (joules_window_peek(windows[id].handle, &result, NULL) == 0) {
        print_result(type, id, &result, windows[id].true_j);
        struct span span = {result.start_ns, result.start_ns + llround(result.duration_s * 1e9),
                            .energy_only = true};
        measure(meter, &span, &result, NULL);
        printf("\tplain_j=%.17g\n", result.energy_j);
    }
}

/* Asks for the run so far as it is settled, now and again at the end. */
static int64_t spans_ns[64];
static size_t span_count;

static void print_span(size_t id)
{
    joules_result result;
    joules_meter_energy(meter, meter->run.start_ns, spans_ns[id], &result, NULL);
    print_result("span", id, &result, NAN);
    puts("");
}

/* With no name it is a step. */
static void begin(size_t id, const char *name, int64_t start_ns)
{
    joules_window **handle = &windows[id].handle;
    if (*name)
        joules_window_begin_at(meter, name, start_ns, handle);
    else
        joules_step_begin_at(meter, (int64_t)id, 1, start_ns, handle);
    if (windows[id].units > 0)
        joules_window_set_units(*handle, windows[id].units);
    if (windows[id].gpu > 0)
        joules_window_set_device(*handle, (size_t)windows[id].gpu - 1);
}

static void print_mean(const char *name)
{
    joules_mean mean;
    joules_meter_mean(meter, name, &mean);
    printf("\tmean_j=%.17g\tmean_error_j=%.17g\tsum_error_j=%.17g\tunits=%g\tper_unit_j=%.17g\t"
           "error_per_unit_j=%.17g\tcause=%s\n",
           mean.energy_j, mean.error_j, mean.sum_error_j, mean.units, mean.energy_per_unit_j,
           mean.error_per_unit_j, mean.cause ? mean.cause : "");
}

static void print_phases(const char *type)
{
    static joules_phase phases[NAME_SLOTS];
    size_t count = 0;
    joules_meter_phases(meter, phases, NAME_SLOTS, &count);
    for (const joules_phase *phase = phases; phase < phases + count; phase++) {
        printf("%s\tname=%s\tcount=%" PRIu64 "\tduration_s=%.17g\tenergy_j=%.17g\t"
               "error_j=%.17g\tseparable=%d\tfitted=%d\tcomplete=%d",
               type, phase->name, phase->count, phase->duration_s, phase->energy_j, phase->error_j,
               phase->separable, phase->fitted, phase->complete);
        print_mean(phase->name);
    }
}

static void obey(const char *verb, double number, const char *text, int64_t now_ns)
{
    size_t id = (size_t)fabs(number) % WINDOW_LIMIT;
    if (strcmp(verb, "wait") == 0) {
        script_ns = now_ns + (int64_t)number;
    } else if (strcmp(verb, "power") == 0) {
        nvsim_set_power((int)number, strtod(text, NULL));
    } else if (strcmp(verb, "zone") == 0) {
        zone.energy_j = zone_j(now_ns);
        zone.since_ns = now_ns;
        zone.power_w = number;
        zone.stuck = strcmp(text, "stuck") == 0;
    } else if (strcmp(verb, "begin") == 0 || strcmp(verb, "mark") == 0) {
        windows[id].true_j = -true_j(windows[id].gpu - 1);
        windows[id].start_ns = now_ns;
        window_count = id + 1;
        if (*verb == 'b')
            begin(id, text, NEVER);
    } else if (strcmp(verb, "end") == 0) {
        joules_window_end(windows[id].handle);
        windows[id].true_j += true_j(windows[id].gpu - 1);
        windows[id].end_ns = now_ns;
    } else if (strcmp(verb, "give") == 0) {
        begin(id, text, windows[id].start_ns);
        joules_window_end_at(windows[id].handle, windows[id].end_ns);
    } else if (strcmp(verb, "units") == 0) {
        windows[id].units = strtod(text, NULL);
    } else if (strcmp(verb, "only") == 0) {
        windows[id].gpu = (int)strtol(text, NULL, 10) + 1;
    } else if (strcmp(verb, "cancel") == 0) {
        joules_window_cancel(windows[id].handle);
    } else if (strcmp(verb, "peek") == 0) {
        print_window("peek", id);
    } else if (strcmp(verb, "span") == 0 && span_count < sizeof spans_ns / sizeof *spans_ns) {
        spans_ns[span_count] = max_ns(joules_meter_settled_ns(meter), meter->run.start_ns);
        print_span(span_count++);
    } else if (strcmp(verb, "ask") == 0) {
        meter_summarise(meter, &(joules_summary){0}, NULL);
        joules_meter_wait(meter, joules_meter_settled_ns(meter), 0);
        if (number > 0)
            print_phases("asked");
        else
            joules_meter_phases(meter, NULL, 0, &id);
    } else if (strcmp(verb, "fresh") == 0) {
        joules_meter_keep_fresh(meter);
    } else if (strcmp(verb, "fault") == 0) {
        nvsim_fault((int)number, text);
    } else if (strcmp(verb, "rival") == 0) {
        rival_period_ns = (int64_t)number;
        rival_ns = now_ns;
    } else if (strcmp(verb, "starve") == 0) {
        virtual_starve(now_ns + (int64_t)number);
    } else if (strcmp(verb, "preempt") == 0) {
        virtual_preempt(strtod(text, NULL), (int64_t)number);
    } else if (strcmp(verb, "wall") == 0) {
        virtual_step_wall_clock((int64_t)number);
    } else if (strcmp(verb, "replay") == 0) {
        nvsim_replay_start(now_ns + (int64_t)number);
    } else if (strcmp(verb, "stop") == 0) {
        meter_stop(meter);
        note_truth(1);
    } else {
        abort();
    }
}

static int64_t act(int64_t now_ns)
{
    static char line[2048];
    static bool opening;
    if (now_ns >= rival_ns) {
        void *device = NULL;
        unsigned long long energy_mj = 0;
        nvmlDeviceGetHandleByIndex_v2(0, &device);
        nvmlDeviceGetTotalEnergyConsumption(device, &energy_mj);
        rival_ns += rival_period_ns;
    }
    while (script_ns <= now_ns) {
        if (opening && !meter)
            return now_ns + 1000;
        if (!fgets(line, sizeof line, stdin)) {
            script_ns = NEVER;
            break;
        }
        char *rest = line, *verb = strsep(&rest, "\t"), *number = strsep(&rest, "\t");
        opening = strcmp(verb, "open") == 0;
        if (!opening)
            obey(verb, strtod(number, NULL), strsep(&rest, "\n"), now_ns);
    }
    return min_ns(script_ns, rival_ns);
}

static void print_run(void)
{
    joules_summary summary;
    joules_result devices[DEVICE_LIMIT];
    meter_summarise(meter, &summary, devices);
    double total_j = 0;
    for (size_t i = 0; i < meter->device_count; i++) {
        print_result("device", i, &devices[i], run_true_j[i]);
        bool gpu = meter->devices[i].kind == JOULES_KIND_GPU;
        printf("\tsource=%s\tcounter_reads=%" PRIu64 "\tcalls=%" PRIu64 "\n",
               joules_meter_source(meter, i), gpu ? nvsim_calls((int)i, "counter") : 0,
               gpu ? nvsim_calls((int)i, "all") : 0);
        total_j += run_true_j[i];
    }
    print_result("total", 0, &summary.total, total_j);
    printf("\tstep_energy_j=%.17g\toutside_energy_j=%.17g\tsteps=%" PRIu64
           "\tsummed_windows=%" PRIu64 "\testimated_energy_j=%g\tsettling_s=%g",
           summary.step_energy_j, summary.outside_energy_j, summary.steps, summary.summed_windows,
           summary.estimated_energy_j, seconds(virtual_clock.now_ns() - meter->run.stop_ns));
    print_mean(NULL);
    print_phases("phase");
    const joules_notice *notice = NULL;
    for (size_t i = 0; (notice = joules_meter_notice(meter, i)); i++)
        printf("%s\tcode=%s\n", notice->warning ? "warning" : "note", notice->code);
}

/* getrusage() would count the memory of the process that started this one. */
static void print_usage(void)
{
    char line[256] = "";
    FILE *status = fopen("/proc/self/status", "r");
    while (status && fgets(line, sizeof line, status) && strncmp(line, "VmHWM:", 6) != 0)
        ;
    printf("usage\tcpu_s=%g\tpeak_kib=%ld\n", (double)clock() / CLOCKS_PER_SEC,
           strtol(line + 6, NULL, 10));
    if (status)
        fclose(status);
}

int main(int argc, char **argv)
{
    joules_config *config = NULL;
    if (argc < 3 || joules_config_new(&config) != 0)
        return 2;
    for (int i = 3; i + 1 < argc; i += 2)
        if (strcmp(argv[i], "zone") == 0)
            zone.fd = open(argv[i + 1], O_WRONLY);
        else if (joules_config_set(config, argv[i], argv[i + 1]) != 0)
            abort();

    static struct world world = {act, publish_zone};
    world.mean_delay_ns = strtoll(argv[1], NULL, 10);
    joules_config_set(config, "run_id", "test");
    zone.since_ns = virtual_clock.now_ns();
    virtual_begin(&world);
    virtual_pass(virtual_clock.now_ns() + strtoll(argv[2], NULL, 10));
    meter = virtual_open(config);
    note_truth(-1);
    virtual_run(meter, NEVER);
    print_usage();
    print_run();
    for (size_t id = 0; id < span_count; id++)
        print_span(id);
    for (size_t id = 0; id < window_count; id++) {
        print_window("window", id);
        joules_window_release(windows[id].handle);
    }
    joules_meter_close(meter);
    joules_config_free(config);
    return 0;
}
