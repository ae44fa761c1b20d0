/*
 * Where each record's rows are. This is private to the reader.
 *
 * A row belongs to the latest session_start before it that has its run id, session, rank and part.
 * Older records and matcha's have no session, and may have no rank on their rows, so several that
 * share a file can match. Such a row goes to the one that its times and devices fit best.
 */
#ifndef JOULES_RECORD_READ_INDEX_H
#define JOULES_RECORD_READ_INDEX_H

#include "record/read/parser.h"

/* A record is tested for overlap with only this many others, which keeps the time linear. */
enum { NEIGHBOURS = 1024 };

struct sample_mark {
    struct file_position at;
    double elapsed_s;
};

/* A record's rows in one file. Those of other records may lie between them. */
struct record_part {
    struct record_file *file;
    struct record *record;       /* As this part alone describes it. */
    struct record_part *earlier; /* In the hash chain. */
    struct file_position first;
    off_t last_offset;
    struct record_part *next; /* The record's next part, in time. */
    bool ambiguous;           /* Its rows may match another part too. */
    const char *first_stamp;  /* Of the row after its session_start. */

    struct sample_mark *marks; /* One for every `stride` samples. */
    size_t mark_count;
    uint64_t stride;

    uint64_t bytes, sample_rows, step_rows, window_rows, request_rows;
    struct record_serving serving;
    bool has_serving;
    double steps, step_duration_s, measured_steps, step_energy_j;
};

/* Reads the files, and makes a record of each part. Fails if some file must not be used. */
bool index_files(struct records *records, struct text *why);

/* Whether the row, which is in the part's file, is the part's. */
bool part_owns(const struct record_part *part, const struct row_parser *row);

/* The next row of any type that the cursor was opened for, as JSON; or NULL. */
const struct row_parser *cursor_next_line(struct record_cursor *cursor);

/* Gives a record that has no session_end its totals, from its last rows. */
void total_from_rows(struct record *record);

/* Sets the records' `run`, `next_in_run` and `retried`, and all that `records` says of runs. */
void find_runs(struct records *records);

/*
 * Writes every record anew into a temporary file, and makes the found files refer to that, to be
 * indexed again. A record without usable readings is copied, with a warning. Fails if none has
 * them.
 */
bool records_reanalyse(struct records *records, struct text *why);

#endif
