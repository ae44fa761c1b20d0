/*
 * `timemory-nvml`. The meter reads the driver; this thread only collects each round from it, so a
 * driver that hangs holds up neither the command's signals nor its end.
 */
#include "compat/timemory.h"

#include "base/duration.h"
#include "process/job.h"
#include "record/output.h"
#include "render/destination.h"
#include "render/message.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* The meter asks the driver no more often than this. Faster rounds repeat its answer. */
#define LEAST_QUERY_GAP_NS (50 * NS_PER_MS)
#define DRIVER_PATIENCE_NS (500 * NS_PER_MS)

struct recorder {
    const struct timemory_settings *settings;
    struct job *job;
    joules_meter *meter;
    char *path; /* With links followed, since the file is replaced. */
    mode_t mode;
    bool write_failed;

    int64_t start_ns, interval_ns, query_gap_ns;
    size_t device_count;
    joules_result *results; /* Scratch: two for each device. */
    struct flight_recorder rounds;
    struct flight_entry *first_unsettled;
    int64_t latest_ns, due_ns;
    int64_t taken_count;
};

static void explain_unwritable(struct text *out, const struct recorder *recorder, int error)
{
    message_add(out, "cannot write '%s': %s; name another file with -o",
                text_string(&recorder->settings->path),
                error == ESPIPE ? "it is not a regular file" : strerror(error));
}

/* Finds out now what would otherwise lose a whole run. Returns 0 or an errno value. */
static int prepare_file(struct recorder *recorder)
{
    const char *path = text_string(&recorder->settings->path);
    mode_t mask = umask(0);
    umask(mask);
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (exists ? !S_ISREG(status.st_mode) : errno != ENOENT)
        return exists ? ESPIPE : errno;
    recorder->mode = exists ? status.st_mode & 0777 : 0666 & ~mask;
    recorder->path = exists ? realpath(path, NULL) : strdup(path);
    char *copy = recorder->path ? strdup(recorder->path) : NULL;
    int error = copy ? output_make_directories(copy) : ENOMEM;
    if (!error && access(dirname(copy), W_OK) != 0)
        error = errno;
    free(copy);
    return error;
}

static void release_round(void *context, struct flight_entry *entry)
{
    struct recorder *recorder = context;
    if (recorder->first_unsettled == entry)
        recorder->first_unsettled = entry->next;
    for (size_t i = 0; i < recorder->device_count; i++)
        free(((struct round *)entry)->devices[i].telemetry);
}

/* The meter's answer to the query that was due by `due_ns`; NULL if it has not come. */
static joules_telemetry *read_answer(const struct recorder *recorder, size_t device, int64_t due_ns)
{
    int64_t asked_ns = due_ns - (due_ns - recorder->start_ns) % recorder->query_gap_ns;
    joules_telemetry *telemetry = NULL;
    if (joules_meter_telemetry(recorder->meter, device, &telemetry) == 0 &&
        telemetry->time_ns >= asked_ns)
        return telemetry;
    free(telemetry);
    return NULL;
}

/* A device that missed the last round is not waited for, or it would slow the others' rounds. */
static bool is_ready(const struct recorder *recorder, int64_t due_ns)
{
    const struct round *last = (const struct round *)recorder->rounds.newest;
    int64_t late_ns = joules_now_ns() - due_ns;
    for (size_t i = 0; late_ns >= 0 && late_ns < DRIVER_PATIENCE_NS && i < recorder->device_count;
         i++) {
        joules_telemetry *telemetry = read_answer(recorder, i, due_ns);
        bool was_silent = last && !last->devices[i].telemetry;
        bool waits = !telemetry && !(was_silent && late_ns > recorder->interval_ns / 2);
        free(telemetry);
        if (waits)
            return false;
    }
    return late_ns >= 0;
}

static void take_round(struct recorder *recorder, int64_t due_ns)
{
    recorder->taken_count++;
    struct round *round =
        calloc(1, sizeof *round + recorder->device_count * sizeof(struct device_round));
    if (!round)
        return;
    round->previous_ns = recorder->latest_ns;
    round->time_ns = recorder->latest_ns = joules_now_ns();
    time_t now_s = time(NULL);
    struct tm local = {0};
    localtime_r(&now_s, &local);
    round->label[strftime(round->label, sizeof round->label, recorder->settings->time_format,
                          &local)] = '\0';
    for (size_t i = 0; i < recorder->device_count; i++)
        round->devices[i] = (struct device_round){read_answer(recorder, i, due_ns), NAN, NAN};

    if (!recorder->first_unsettled)
        recorder->first_unsettled = &round->entry;
    flight_recorder_add(&recorder->rounds, &round->entry);
}

static void fill_in_energies(struct recorder *recorder)
{
    joules_meter *meter = recorder->meter;
    joules_result *so_far = recorder->results, *lately = so_far + recorder->device_count;
    int64_t settled_ns = joules_meter_settled_ns(meter);
    for (; recorder->first_unsettled; recorder->first_unsettled = recorder->first_unsettled->next) {
        struct round *round = (struct round *)recorder->first_unsettled;
        if (round->time_ns > settled_ns)
            return;
        if (joules_meter_energy(meter, recorder->start_ns, round->time_ns, NULL, so_far) != 0 ||
            joules_meter_energy(meter, round->previous_ns, round->time_ns, NULL, lately) != 0)
            continue;
        for (size_t i = 0; i < recorder->device_count; i++)
            if (joules_meter_device(meter, i)->in_total) {
                round->devices[i].energy_j = so_far[i].energy_j;
                round->devices[i].power_w = lately[i].complete ? lately[i].avg_power_w : NAN;
            }
    }
}

static void write_file(struct recorder *recorder, bool is_final)
{
    const struct timemory_settings *settings = recorder->settings;
    struct text *messages = job_messages(recorder->job);
    fill_in_energies(recorder);
    /* Lines that stderr's reader has not taken must not pile up. */
    bool may_talk = is_final || messages->length == 0;
    if (may_talk && (settings->debug || settings->verbose >= 2))
        message_add(messages, "%s: %" PRIu64 " entries for each of %zu devices",
                    text_string(&settings->path), recorder->rounds.count, recorder->device_count);
    if (may_talk && (is_final || settings->debug || settings->verbose >= 1)) {
        text_add(messages, settings->verbose >= 0 ? "\n>>> Outputting '" : ">>> Outputting '");
        text_add_printable(messages, text_string(&settings->path));
        text_add(messages, "'...\n");
    }
    struct timemory_contents contents = {settings, recorder->meter, recorder->rounds.oldest};
    int error = output_make_directories(recorder->path);
    if (!error)
        error = output_replace(recorder->path, recorder->mode, timemory_write_json, &contents);
    if (error && (is_final || !recorder->write_failed))
        explain_unwritable(messages, recorder, error);
    recorder->write_failed = error != 0;
}

static void take_turn(void *context, struct job_turn *turn)
{
    struct recorder *recorder = context;
    /* Even a command that ends at once gets one round. */
    bool was_going_on = turn->goes_on;
    turn->goes_on |= recorder->taken_count == 0;
    fill_in_energies(recorder);
    if (turn->goes_on && is_ready(recorder, recorder->due_ns)) {
        take_round(recorder, recorder->due_ns);
        turn->goes_on = was_going_on && recorder->taken_count != recorder->settings->max_samples;
        if (turn->goes_on && flight_recorder_take_due(&recorder->rounds, 0, recorder->latest_ns))
            write_file(recorder, false);
        /* Rounds stay on their grid. Those that were missed are not made up. */
        int64_t missed = (joules_now_ns() - recorder->due_ns) / recorder->interval_ns;
        recorder->due_ns += (missed + 1) * recorder->interval_ns;
    }
    turn->next_ns = max_ns(recorder->due_ns, joules_now_ns() + NS_PER_MS);
}

/* False, having said why, if NVML did not start or a GPU does not answer. */
static bool check_devices(struct recorder *recorder)
{
    struct text causes = {0};
    const joules_notice *notice;
    for (size_t i = 0; (notice = joules_meter_notice(recorder->meter, i)); i++)
        if (recorder->device_count == 0 || strcmp(notice->code, "lost") == 0)
            message_add(&causes, "%s %s", notice->message, notice->fix);
    if (recorder->device_count == 0 && causes.length == 0)
        message_add(&causes, "there is no NVIDIA GPU; 'joules doctor' says what can be measured");
    message_print(&causes);
    bool usable = causes.length == 0;
    text_free(&causes);
    return usable;
}

static void print_banner(struct job *job)
{
    struct text banner = {0};
    const joules_device *device;
    for (size_t i = 0; (device = joules_meter_device(job_meter(job), i)); i++) {
        text_printf(&banner, "%d. ", device->index);
        text_add_printable(&banner, device->name);
        /* NVML writes the address in capitals, with eight digits of domain. */
        char *rest;
        unsigned long domain = strtoul(device->pci_address, &rest, 16);
        text_printf(&banner, *rest ? " [%08lX" : " [", domain);
        for (; *rest; rest++)
            text_printf(&banner, "%c", toupper((unsigned char)*rest));
        text_add(&banner, "]\n");
    }
    job_write(job, STDOUT_FILENO, &banner);
    text_free(&banner);
}

static bool configure(struct recorder *recorder, joules_config **config)
{
    recorder->interval_ns = max_ns(llround(recorder->settings->sample_interval_s * 1e9), 1);
    recorder->query_gap_ns = max_ns(recorder->interval_ns, LEAST_QUERY_GAP_NS);
    char gap[32];
    snprintf(gap, sizeof gap, "%.3fus", (double)recorder->query_gap_ns / NS_PER_US);
    const char *const pairs[] = {
        "sensor",         "nvml",        "numbering", "physical", "telemetry",
        "load,processes", "all_devices", "on",        "readings", "off",
        "interval",       gap,           NULL};
    int error = joules_config_new(config);
    for (const char *const *pair = pairs; !error && *pair; pair += 2)
        error = joules_config_set(*config, pair[0], pair[1]);
    if (error)
        say("%s", joules_last_error());
    return !error;
}

/* On failure it has said why, and the caller gives the job up. */
static bool open_recorder(struct recorder *recorder)
{
    struct job *job = recorder->job;
    if (!job_open(job, NULL))
        return false;
    recorder->meter = job_meter(job);
    joules_summary run;
    joules_meter_summary(recorder->meter, &run, NULL);
    recorder->start_ns = recorder->latest_ns = recorder->due_ns = run.total.start_ns;
    recorder->device_count = joules_meter_device_count(recorder->meter);
    if (!check_devices(recorder) || !destination_may_replace(text_string(&recorder->settings->path),
                                                             (struct file_kind){".json", "{"}))
        return false;
    recorder->results = calloc(2 * recorder->device_count, sizeof *recorder->results);
    int error = recorder->results ? prepare_file(recorder) : ENOMEM;
    if (error) {
        explain_unwritable(job_messages(job), recorder, error);
        message_print(job_messages(job));
    }
    return !error;
}

static int record(struct recorder *recorder)
{
    struct job *job = recorder->job;
    print_banner(job);
    job_run(job, &(struct job_hooks){take_turn}, recorder);
    joules_meter_stop(recorder->meter);
    write_file(recorder, true);
    /* The command may outlast the last round. */
    if (job_has_command(job))
        job_run(job, NULL, NULL);
    job_stop(job);
    return job_finish(
        job, (struct job_ending){.failed = recorder->write_failed && !job_has_command(job)});
}

int timemory_run(const struct timemory_settings *settings)
{
    struct recorder recorder = {settings};
    recorder.rounds = (struct flight_recorder){
        (uint64_t)settings->buffer_count,
        settings->dump_interval ? (uint64_t)settings->dump_interval : 1, release_round, &recorder};
    struct arguments arguments = {.quiet = true, .every_rank = true, .operands = settings->command};
    int status = STATUS_FAILED;
    if (configure(&recorder, &arguments.config))
        status = job_init(&recorder.job, &arguments, 0) && open_recorder(&recorder)
                     ? record(&recorder)
                     : job_give_up(recorder.job);
    while (recorder.rounds.oldest)
        flight_recorder_drop_oldest(&recorder.rounds);
    free(recorder.results);
    free(recorder.path);
    joules_config_free(arguments.config);
    return status;
}
