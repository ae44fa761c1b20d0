/*
 * Reads records: joules' own and matcha's. A log of nvidia-smi is first turned into one.
 *
 * records_read() goes through the files once, and keeps only how each record began and ended, and
 * where its rows are. A cursor then streams one record's rows, as often as anyone likes. So memory
 * does not grow with a file's length. Nothing here prints, and pool.h says what happens if memory
 * runs out.
 */
#ifndef JOULES_RECORD_READ_RECORDS_H
#define JOULES_RECORD_READ_RECORDS_H

#include "record/read/record.h"

struct records {
    struct record **items; /* In order of start. */
    size_t count;
    struct record **runs; /* The first record of each. */
    size_t run_count;
    bool run_by_run;       /* Some file holds several runs. */
    struct texts warnings; /* Damaged lines and skipped files. Cursors may add more. */
    struct pool pool;

    /* The rest is the reader's own. */
    struct record_file **found; /* Every file that was given, record or not. */
    size_t found_count;
    struct record_part **chains;
};

struct records_wish {
    const char *run_id; /* Unless NULL, the only run to keep. */
    bool reanalyse; /* The figures come from the readings, and not from the rows that have them. */
};

/*
 * `paths` are files, directories or "-", then NULL. Fails, with the cause and the fix in `why`,
 * unless there is at least one record. Call records_free() either way, and do not move `records`
 * meanwhile.
 */
bool records_read(struct records *records, char *const *paths, struct records_wish wish,
                  struct text *why);
void records_free(struct records *records);

/* A label's value, or NULL. */
const char *record_label(const struct record *record, const char *key);

/* The time for which one reading stands on a device's curve, since the record's start. */
struct record_reading {
    size_t device;
    double from_s, to_s, energy_j;
};

/*
 * Streams each device's readings in order, up to about `until_s`. It stops early where they are
 * missing or damaged. Time that was not measured is left out.
 */
void record_each_reading(const struct record *record, double until_s,
                         void (*visit)(void *context, const struct record_reading *reading),
                         void *context);

/* `types` is some of ROW_SAMPLE, ROW_STEP, ROW_WINDOW and ROW_REQUEST. Many may be open. */
struct record_cursor *cursor_open(const struct record *record, unsigned types);
/* The next row in the file's order, which lasts until the next call; or NULL. */
const struct record_row *cursor_next(struct record_cursor *cursor);
/* Moves forward or back to a sample some way before this time, or to the start. */
void cursor_seek(struct record_cursor *cursor, double elapsed_s);
/* NULL is harmless. */
void cursor_close(struct record_cursor *cursor);

#endif
