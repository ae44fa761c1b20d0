#include "api/session.h"
#include "base/duration.h"
#include "base/json.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "net/http.h"
#include "probe/probe.h"
#include "record/fields.h"
#include "render/figure.h"
#include "render/message.h"
#include "render/table.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* Several updates of the slowest sensor: enough for a power, and for the meter to pick a source. */
#define LOOK_NS (500 * NS_PER_MS)

#define PROBE_DEFAULT_NS (30 * NS_PER_S)
#define PROBE_LONGEST_NS (600 * NS_PER_S)

enum { TEXT_WIDTH = 100, NOTICE_INDENT = 4 };

struct checkup {
    joules_meter *meter;
    joules_summary run;
    joules_result *results;
};

static const char *standing(const joules_device *device)
{
    if (device->in_total && device->modelled)
        return "yes, as an estimate";
    if (device->in_total)
        return device->shared ? "yes, the whole board" : "yes";
    if (device->estimate)
        return "no, the driver's estimate";
    if (device->inside)
        return "no, part of another";
    return device->kind == JOULES_KIND_PLATFORM ? "no, includes the others" : "no, out of scope";
}

static void add_devices(struct text *out, const struct checkup *checkup)
{
    struct table table = {0};
    table_columns(&table, "<device<sensor<source>power<in the total<name");
    const joules_device *device;
    for (size_t i = 0; (device = joules_meter_device(checkup->meter, i)); i++) {
        const char *source = joules_meter_source(checkup->meter, i);
        table_printf(&table, "%s%d", joules_kind_name(device->kind), device->index);
        table_cell(&table, device->sensor);
        table_cell(&table, source ? source : "-");
        table_cell(&table,
                   figure_or_dash(figure_fixed(checkup->results[i].avg_power_w, 1, " W")).text);
        table_cell(&table, standing(device));
        table_printf(&table, "%s (%s)", device->name, device->id);
    }
    table_finish(&table, TABLE_TEXT, out);
}

/* Breaks lines between words, but never inside a `command`, which is there to be copied. */
static void add_paragraph(struct text *out, const char *lead, const char *words)
{
    struct text printable = {0};
    text_add(&printable, lead);
    text_add_printable(&printable, words);
    size_t column = TEXT_WIDTH;
    for (const char *word = text_string(&printable); *word; word += strspn(word, " ")) {
        size_t length = 0;
        for (bool quoted = false; word[length] && (quoted || word[length] != ' '); length++)
            quoted ^= word[length] == '`';
        bool fits = column + 1 + length <= TEXT_WIDTH;
        text_printf(out, "%s%*s%.*s", fits ? "" : "\n", fits ? 1 : NOTICE_INDENT, "", (int)length,
                    word);
        column = (fits ? column + 1 : NOTICE_INDENT) + length;
        word += length;
    }
    text_free(&printable);
}

static void add_notices(struct text *out, joules_meter *meter, bool warnings)
{
    const joules_notice *notice;
    for (size_t i = 0; (notice = joules_meter_notice(meter, i)); i++) {
        if (notice->warning != warnings)
            continue;
        text_printf(out, "\n%s: %s %s", warnings ? "warning" : "note", notice->sensor,
                    notice->code);
        add_paragraph(out, "", notice->message);
        if (notice->fix[0])
            add_paragraph(out, "Fix: ", notice->fix);
        text_add(out, "\n");
    }
}

static void add_text(struct text *out, const struct checkup *checkup)
{
    if (joules_meter_device_count(checkup->meter) > 0) {
        add_devices(out, checkup);
        text_add(out, "\n");
    }
    if (checkup->run.scope[0])
        text_printf(out, "Totals cover: %s.\n", checkup->run.scope);
    else
        text_add(out,
                 "Nothing is measured here, so 'joules run' gives an estimate from CPU time.\n");
    add_notices(out, checkup->meter, true);
    add_notices(out, checkup->meter, false);
}

static void add_json(struct text *out, const struct checkup *checkup)
{
    json_begin_object(out, NULL);
    json_text(out, "version", joules_version());
    json_text(out, "scope", checkup->run.scope);
    json_begin_array(out, "devices");
    const joules_device *device;
    for (size_t i = 0; (device = joules_meter_device(checkup->meter, i)); i++) {
        json_begin_object(out, NULL);
        add_device(out, device, joules_meter_source(checkup->meter, i));
        json_text(out, "driver_version", device->driver_version);
        json_number(out, "power_w", checkup->results[i].avg_power_w, 3);
        json_end_object(out);
    }
    json_end_array(out);
    json_begin_array(out, "notices");
    const joules_notice *notice;
    for (size_t i = 0; (notice = joules_meter_notice(checkup->meter, i)); i++) {
        json_begin_object(out, NULL);
        json_text(out, "sensor", notice->sensor);
        json_text(out, "code", notice->code);
        json_text(out, "message", notice->message);
        json_text(out, "fix", notice->fix);
        json_bool(out, "warning", notice->warning);
        json_end_object(out);
    }
    json_end_array(out);
    json_end_object(out);
    text_add(out, "\n");
}

static void note_missing(joules_meter *meter, const char *code, const char *parts,
                         const char *package)
{
    if (!package)
        return;
    struct text fix = {0};
    text_printf(&fix, "Install %s, and build joules again.", package);
    notices_note(session_notices(meter), "build", code, text_string(&fix), "This build lacks %s.",
                 parts);
    text_free(&fix);
}

static int check_machine(const joules_config *config, bool json, struct text *out)
{
    struct checkup checkup;
    if (joules_meter_open(config, &checkup.meter) != 0) {
        say("%s", joules_last_error());
        return STATUS_FAILED;
    }
    size_t count = joules_meter_device_count(checkup.meter);
    if (count > 0)
        nanosleep(&(struct timespec){.tv_nsec = LOOK_NS}, NULL);
    joules_meter_stop(checkup.meter);
    session_note_part_time(checkup.meter);
    note_missing(checkup.meter, "no-jansson", "`report` and `diff`", report_missing());
    note_missing(checkup.meter, "no-libevent", "`serve --socket`, `proxy` and `--prometheus`",
                 http_missing());
    checkup.results = calloc(count + 1, sizeof *checkup.results);
    if (checkup.results) {
        joules_meter_summary(checkup.meter, &checkup.run, checkup.results);
        (json ? add_json : add_text)(out, &checkup);
    } else {
        out->failed = true;
    }
    free(checkup.results);
    joules_meter_close(checkup.meter);
    return 0;
}

static int print_report(const struct text *out, int status)
{
    errno = ENOMEM;
    if (!out->failed && write_all(STDOUT_FILENO, out->bytes, out->length))
        return status;
    say("cannot write to standard output: %s", strerror(errno));
    return STATUS_FAILED;
}

int command_doctor(int argc, char **argv)
{
    bool probing = false;
    struct probe_options probe = {0};
    const struct cli_option options[] = {
        {0, "json", NULL, "print one JSON object", .flag = &probe.json},
        {0, "probe", NULL, "measure the sensors' periods, costs and losses", .flag = &probing},
        {0, "duration", "TIME", "roughly how long to probe each GPU (default 30s)",
         .duration_ns = &probe.duration_ns},
        {0, "save", "FILE", "keep the probe's GPU readings as CSV", .string = &probe.save_path},
        {0},
    };
    const struct usage usage = {
        .command = "doctor",
        .operands = "[-- LOAD [ARGUMENT...]]",
        .about = "Lists what can be measured here, and the fix for what cannot.\n"
                 "With --probe, tests the sensors instead: as they are, then under LOAD if given.\n"
                 "The probe can make other meters read low on GeForce and workstation boards.",
        .examples = "joules doctor\n"
                    "# Test how the sensors behave\n"
                    "joules doctor --probe",
        .options = options,
        .shared = SHARED_DEVICES | SHARED_TOTAL,
        .options_first = true,
    };
    struct arguments arguments;
    int status;
    if (!options_parse(&usage, argc, argv, &arguments, &status))
        return status;

    struct text out = {0};
    if (!probing && (probe.duration_ns || probe.save_path || arguments.operands[0])) {
        status = usage_error(&usage, "--duration, --save and a load need --probe");
    } else if (probe.duration_ns > PROBE_LONGEST_NS) {
        status = usage_error(&usage, "--duration is 10m at most");
    } else if (probing) {
        probe.duration_ns = probe.duration_ns ? probe.duration_ns : PROBE_DEFAULT_NS;
        status = probe_machine(&probe, &arguments, &out);
    } else {
        status = check_machine(arguments.config, probe.json, &out);
    }
    status = print_report(&out, status);
    text_free(&out);
    arguments_free(&arguments);
    _exit(status); /* A hung driver could hold exit handlers up. */
}
