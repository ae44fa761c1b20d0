/* A benchmark from start to end, and where its results go. */
#include "api/session.h"
#include "bench/devices.h"
#include "bench/interrupts.h"
#include "launch/remote.h"
#include "record/identity.h"
#include "render/destination.h"
#include "render/message.h"
#include "render/summary.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static const struct export_format {
    void (*add)(struct text *out, struct bench *bench);
    struct file_kind kind;
} formats[EXPORT_COUNT] = {
    [EXPORT_JSON] = {export_json, {".json", "{\"format\":"}},
    [EXPORT_CSV] = {export_csv, {".csv", "command,"}},
    [EXPORT_MARKDOWN] = {export_markdown, {".md", "| Command |"}},
};

static int open_exports(const struct bench *bench, struct destination *files)
{
    for (size_t i = 0; i < EXPORT_COUNT; i++) {
        struct destination *file = &files[i];
        if (!bench->export_paths[i])
            continue;
        int status = destination_open(file, bench->export_paths[i], formats[i].kind);
        if (status)
            return status;
        for (const struct destination *other = files; other < file; other++)
            if ((file->fd && file->fd == other->fd) ||
                destination_is(other, file->path ? file->path : file->name)) {
                say("two exports would go to %s; give each its own file", file->name);
                return STATUS_USAGE;
            }
    }
    return 0;
}

/* Marks the results and the record if the commands may use other nodes. */
static void check_nodes(struct bench *bench, joules_config *config, char *const *commands)
{
    struct identity identity = identity_find();
    struct text advice_for_run = {0};
    for (; *commands && config_view(config).command_nodes < 2 && !identity_has_peers(&identity);
         commands++)
        config_set_command_nodes(config, remote_nodes((char *const[]){*commands, NULL},
                                                      identity.allocated_nodes, &advice_for_run));
    text_free(&advice_for_run);
    if (config_view(config).command_nodes > 1)
        notices_warn(&bench->warnings, "bench", "nodes",
                     "Repeat 'srun joules run --output FILE COMMAND', and use 'joules diff'.",
                     "The work may run on other nodes, and the figures cover only this one.");
}

static int open_meter(struct bench *bench, const struct arguments *arguments,
                      const struct destination *files)
{
    check_nodes(bench, arguments->config, arguments->operands);
    if (joules_config_set_command(arguments->config, (const char *const *)arguments->operands) !=
            0 ||
        joules_meter_open(arguments->config, &bench->meter) != 0) {
        say("%s", joules_last_error());
        return STATUS_FAILED;
    }
    /* The benchmark's own record did not exist yet when the exports were opened. */
    joules_summary summary;
    joules_meter_summary(bench->meter, &summary, NULL);
    for (size_t i = 0; summary.output_path && i < EXPORT_COUNT; i++)
        if (destination_is(&files[i], summary.output_path)) {
            say("--output and an export would both go to %s; give each its own file",
                summary.output_path);
            return STATUS_USAGE;
        }
    return 0;
}

static bool write_results(struct bench *bench, const struct arguments *arguments,
                          const struct destination *files)
{
    struct text text = {0};
    bool written = true;
    int table_fd = STDOUT_FILENO;
    for (size_t i = 0; i < EXPORT_COUNT; i++) {
        if (!bench->export_paths[i])
            continue;
        formats[i].add(&text, bench);
        written &= destination_write(&files[i], &text);
        text_clear(&text);
        if (files[i].fd == STDOUT_FILENO)
            table_fd = STDERR_FILENO;
    }
    if (arguments->verbose)
        summary_add_details(&text, bench->meter);
    if (bench->complete && !arguments->quiet)
        summary_add_why_unmeasured(&text, bench->meter);
    message_print(&text);
    text_clear(&text);

    results_add(&text, bench);
    if (!write_all(table_fd, text.bytes, text.length)) {
        say("cannot write the results: %s", strerror(errno));
        written = false;
    }
    text_free(&text);
    return written;
}

int bench_measure(struct bench *bench, const struct arguments *arguments)
{
    struct destination files[EXPORT_COUNT] = {{0}};
    struct bench_devices *devices = NULL;
    int status = open_exports(bench, files);
    /* The limit guard is forked with its signals blocked, and before there is any thread. */
    if (!status && (!signals_open() || !(devices = devices_new(bench, arguments->config))))
        status = STATUS_FAILED;
    if (!status)
        status = open_meter(bench, arguments, files);
    if (!status)
        status = bench_run(bench, devices, arguments->quiet);
    devices_free(devices);

    bool has_results = bench->plan.subjects[0].count > 0;
    if (has_results && !write_results(bench, arguments, files) && !status)
        status = STATUS_FAILED;
    for (size_t i = 0; i < EXPORT_COUNT; i++)
        destination_close(&files[i]);
    notices_free(&bench->warnings);
    joules_meter_close(bench->meter);
    return interrupts_signal() == SIGINT ? STATUS_CTRL_C : status;
}
