/* The options of report and diff. A build without jansson still has them, for --help. */
#ifndef JOULES_CLI_REPORT_OPTIONS_H
#define JOULES_CLI_REPORT_OPTIONS_H

#include "cli/options.h"
#include "render/table.h"

/* As for diff(1). */
enum { STATUS_WORSE = 1, STATUS_TROUBLE = 2 };

struct reading_options {
    bool json, markdown, latex, methods, detail, verbose, reanalyse;
    const char *csv, *html, *trace, *run_id, *scope, *limit;
};

extern struct reading_options reading;
extern const struct usage report_usage, diff_usage;

/* As --markdown and --latex choose it. */
enum table_format reading_format(void);

/* The handler for pools. */
_Noreturn void exit_out_of_memory(void);

#endif
