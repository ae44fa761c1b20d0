/* Reads any bytes as two files, and then reports, merges and compares them in every form. */
#include "merge/diff.h"
#include "merge/merge.h"
#include "render/report/print.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static FILE *keep(const uint8_t *data, size_t size, char *path, size_t path_size)
{
    FILE *file = tmpfile();
    if (!file || fwrite(data, 1, size, file) != size || fflush(file) != 0)
        abort();
    snprintf(path, path_size, "/dev/fd/%d", fileno(file));
    return file;
}

static void check_json(struct text *out)
{
    json_t *parsed = json_loads(text_string(out), JSON_DECODE_INT_AS_REAL, NULL);
    if (!parsed)
        abort();
    json_decref(parsed);
    text_clear(out);
}

static void check_text(struct text *out)
{
    for (const char *at = text_string(out); *at; at += utf8_length(at))
        if (utf8_length(at) == 0 || (*at != '\n' && (unsigned char)*at < ' '))
            abort();
    text_clear(out);
}

static void check_pieces(const struct report *report)
{
    for (size_t i = 0; i < report->record_count; i++)
        for (size_t j = 0; j < report->inputs[i].piece_count; j++) {
            const struct piece *piece = &report->inputs[i].pieces[j];
            if (!(piece->to_j >= piece->from_j && piece->to_s >= piece->from_s))
                abort();
        }
}

static void show(struct records *records, struct report_options options, struct text *out)
{
    struct report report;
    joules_footprint footprint;
    report_build(&report, records, REPORT_ALL_RUNS, options);
    check_pieces(&report);
    if (!report_footprint(&report, &(struct rates)RATES_UNSET, &footprint, out))
        abort();
    for (enum table_format format = TABLE_TEXT; format <= TABLE_LATEX; format++) {
        struct document document = {format};
        print_headline(&document, &report, &footprint);
        print_tables(&document, &report, false);
        print_methods(&document, &report, &footprint);
        struct text text = document_finish(&document);
        check_text(&text);
        text_free(&text);
    }
    text_add(out, "{");
    print_json(out, &report, &footprint, &records->warnings);
    text_add(out, "}");
    check_json(out);

    double middle_unix_s = (report.start_unix_s + report.end_unix_s) / 2, energy_j;
    report_energy_until(&report, &middle_unix_s, 1, &energy_j);
    FILE *nowhere = fopen("/dev/null", "w");
    print_steps_csv(nowhere, &report, 1);
    print_samples_csv(nowhere, &report, 1);
    print_windows_csv(nowhere, &report, 1);
    print_phases_csv(nowhere, &report, 1);
    print_devices_csv(nowhere, &report, 1);
    print_requests_csv(nowhere, &report, 1);
    fclose(nowhere);
    report_free(&report);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char start[] = "{\"type\":\"session_start\"";
    const uint8_t *second = size ? memmem(data + 1, size - 1, start, strlen(start)) : NULL;
    size_t split = second ? (size_t)(second - data) : 0;
    char first_path[32], second_path[32], *paths[] = {first_path, second_path, NULL};
    FILE *files[] = {keep(data, second ? split : size, first_path, sizeof first_path),
                     keep(data + split, size - split, second_path, sizeof second_path)};

    struct text out = {0};
    struct records records;
    if (records_read(&records, paths, (struct records_wish){.reanalyse = size % 2}, &out))
        show(&records,
             (struct report_options){size % 3 ? NULL : "all",
                                     size % 5 ? REPORT_AUTO : REPORT_TOTALS},
             &out);
    records_free(&records);

    struct diff diff;
    text_clear(&out);
    if (diff_read(&diff, paths, (struct report_options){0}, &out)) {
        diff_print_table(&out, &diff, size % 2);
        check_text(&out);
        diff_print_json(&out, &diff, 0.05);
        check_json(&out);
    }
    diff_free(&diff);
    text_free(&out);
    fclose(files[0]);
    fclose(files[1]);
    return 0;
}
