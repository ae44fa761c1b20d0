/* Where a record's rows are. Private to the reader. */
#ifndef JOULES_RECORD_READ_PLACE_H
#define JOULES_RECORD_READ_PLACE_H

#include "record/read/parse.h"

enum { MARKS = 32, RECENT = 3, MOST_PHASES = 4096 };

/* A record is tested for overlap with this many others, so that time grows with their number alone.
 */
enum { NEIGHBOURS = 1024 };

struct sample_mark {
    struct position at;
    double elapsed_s;
};

/* A record's rows in one file. Those of other records may lie between them. */
struct part {
    struct source_file *source;
    struct record *record; /* As this part alone describes it. */
    struct part *earlier;  /* The one before it in the scan's chain for its run id. */
    struct position first;
    off_t last_offset;
    off_t bytes;
    bool shares_id, shares_rank; /* With a part that was written to this file at the same time. */
    char first_stamp[STAMP_BYTES], last_stamp[STAMP_BYTES];

    struct sample_mark *marks; /* Of every `stride`th sample. */
    size_t mark_count;
    uint64_t stride;
    struct sample_mark recent[RECENT]; /* A ring of the last samples. */

    uint64_t sample_rows, step_rows, window_rows;
    double steps, step_duration_s, measured_steps, step_energy_j;
};

struct record_place {
    struct part **parts; /* In order of time. */
    size_t part_count;
    off_t bytes;
    bool headless;     /* Its session_start is missing. */
    bool scope_stated; /* By the row that lists its devices. */
    bool lumped;       /* It has no device's own figures, so one stands for its total. */
};

/* Adds the source's records to its `records`. Fails if it must not be used. */
bool source_scan(struct source_file *source, struct text *why);

/* True if the part's run id, session and rank are the row's. */
bool part_matches(const struct part *part, const struct heading *heading);

/* True if that is not enough to tell whose row it is. */
static inline bool part_in_doubt(const struct part *part, const struct heading *heading)
{
    return heading->rank >= 0 ? part->shares_rank : part->shares_id;
}

/* Of the parts that match the parsed row, the one that its times and devices fit best. */
struct part *part_fitting(const struct source_file *source, struct parser *parser,
                          const struct heading *heading, off_t offset);

/* Gives a record with no session_end its figures, from its last rows. */
void record_salvage(struct record *record);

/* The next line of any type that the cursor was opened for, and its source; or NULL. */
const struct line *cursor_next_line(struct record_cursor *cursor, struct source_file **source);

/* Moves forward or back to a little before this time, by the marks alone. */
void cursor_seek(struct record_cursor *cursor, double elapsed_s);

/* Passes the samples that are followed by two more up to this time, without parsing them. */
void cursor_skip(struct record_cursor *cursor, double elapsed_s);

#endif
