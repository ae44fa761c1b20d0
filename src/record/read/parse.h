/* Turns a line into a row. jansson stays out of this header: its names clash with the JSON
 * writer's. */
#ifndef JOULES_RECORD_READ_PARSE_H
#define JOULES_RECORD_READ_PARSE_H

#include "base/text.h"
#include "record/read/shapes.h"
#include "record/read/source.h"

enum { STAMP_BYTES = 40 };

/* What it takes to file a row. The texts last as long as the line, and do not end with a NUL. */
struct heading {
    enum row_type type; /* 0 if it is not one that we know. */
    const char *run_id, *session, *stamp;
    size_t run_id_length, session_length, stamp_length;
    double rank, takeover;
    double elapsed_s;                      /* A sample's. */
    double step_gap, energy_j, duration_s; /* A step's. */
};

/* Holds one line's tree. A zeroed parser is ready. */
struct parser {
    struct shapes shapes;
    struct json_t *root;
    const char *problem; /* Why the last call failed. */
    char message[256];
    struct text name;
    struct row_device *devices;
    struct row_metric *metrics;
    size_t device_capacity, metric_capacity;
};

/*
 * Reads the heading from the line's first members, without a tree: a large job has gigabytes of
 * samples that no total needs. False if the line needs parse_line(). True does not prove it sound.
 * Of a row that is not wanted, only the type is read.
 */
bool heading_peek(const struct line *line, unsigned wanted_types, struct heading *heading);
enum row_type row_type_named(const char *name, size_t length);

/* Seconds since 1970 of an ISO 8601 time, which is UTC unless it says otherwise; or NaN. */
double stamp_unix_s(const char *stamp, size_t length);

/* Builds the tree that the calls below read. Each fails if its row is damaged. */
bool parse_line(struct parser *parser, const struct line *line, struct heading *heading);
bool parse_format(struct parser *parser, double *format);
bool parse_start(struct parser *parser, struct record *record, struct pool *pool);
bool parse_phase(struct parser *parser, struct record *record, struct pool *pool);
bool parse_end(struct parser *parser, struct record *record, struct pool *pool);
bool parse_row(struct parser *parser, const struct record *record, enum row_type type,
               struct record_row *row);

/* When the row's record began, by the row's own times; or NaN. */
double parse_implied_start(struct parser *parser, enum row_type type);
/* True if the row lists devices, and they are not the record's. */
bool parse_names_others(struct parser *parser, const struct record *record);

/* With no figure known. */
struct heading heading_unknown(void);

void parser_free(struct parser *parser);

struct record_device device_unknown(void);

#endif
