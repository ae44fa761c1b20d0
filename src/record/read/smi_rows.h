/* The rows of a log from `nvidia-smi --query-gpu=... --format=csv`. */
#ifndef JOULES_RECORD_READ_SMI_ROWS_H
#define JOULES_RECORD_READ_SMI_ROWS_H

#include "joules.h"
#include "record/read/files.h"

#define SMI_COMMAND                                                                                \
    "'nvidia-smi --query-gpu=timestamp,index,uuid,name,power.draw,power.limit,utilization.gpu "    \
    "--format=csv -lms 100 -f gpu.csv'"

enum smi_column {
    SMI_AVERAGE, /* The three of power, with the one that sees the most time first. */
    SMI_DRAW,
    SMI_INSTANT,
    SMI_UUID, /* The four that tell GPUs apart, with the best first. */
    SMI_BUS_ID,
    SMI_INDEX,
    SMI_SERIAL,
    SMI_TIME,
    SMI_HOST, /* Only a script adds it. */
    SMI_NAME,
    SMI_DRIVER,
    SMI_LIMIT,
    SMI_ENFORCED_LIMIT,
    SMI_UTILIZATION,
    SMI_MEMORY_UTILIZATION,
    SMI_MEMORY_TOTAL,
    SMI_MEMORY_FREE,
    SMI_MEMORY_USED,
    SMI_TEMPERATURE,
    SMI_GRAPHICS_CLOCK,
    SMI_SM_CLOCK,
    SMI_MEMORY_CLOCK,
    SMI_THROTTLE,
    SMI_COLUMNS
};

enum { SMI_POWERS = SMI_INSTANT + 1, SMI_MOST_CELLS = 512, SMI_LONGEST_LINE = 16 << 10 };

struct smi_rows {
    /* The row that was read last. */
    struct file_line line;
    int64_t local_ns;               /* Since 1970, on a clock that shows the log's local time. */
    const char *cells[SMI_COLUMNS]; /* "" where the log has no such column, or no value. */

    const char *first_problem; /* Of a damaged row, with its line; or NULL. */

    /* The rest is the reader's own. */
    struct file_lines lines;
    char separator;
    size_t cell_count;         /* Of the latest heading; 0 before the first. */
    short places[SMI_COLUMNS]; /* Each column's cell, from 1; or 0. */
    char second[24];           /* The latest time without its fraction, and what it stands for. */
    int64_t second_ns;
    char copy[SMI_LONGEST_LINE];
};

enum smi_verdict {
    SMI_OTHER_FILE,
    SMI_UNUSABLE, /* It is from nvidia-smi, and `why` says what it lacks. */
    SMI_USABLE,
};

/* Judges a file by its first lines. */
enum smi_verdict smi_recognise(struct record_file *file, struct text *why);

struct smi_rows *smi_rows_open(struct record_file *file, struct pool *pool);

/* Skips headings, and damaged rows with a warning. False at the end, or with `lines.error`. */
bool smi_rows_next(struct smi_rows *rows);

/* NaN if the row has no such figure. */
double smi_number(const struct smi_rows *rows, enum smi_column column);
double smi_limit_w(const struct smi_rows *rows);
joules_telemetry smi_telemetry(const struct smi_rows *rows);

#endif
