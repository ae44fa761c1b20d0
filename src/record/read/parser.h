/*
 * Turns lines into rows. A member that is absent or null is unknown. One that is wrong damages its
 * row: the call goes on, and then fails with the first such `problem`.
 */
#ifndef JOULES_RECORD_READ_PARSER_H
#define JOULES_RECORD_READ_PARSER_H

#include "record/read/files.h"
#include "record/read/json_line.h"

/* Set `json.pool`, and zero the rest. What it holds lasts until the next line. */
struct row_parser {
    struct json_line json;
    const struct file_line *line;
    const struct json_node *root;
    const char *problem;
    enum row_type type; /* 0 if it is not one that we know. */
    /* These say whose row it is. */
    const char *run_id, *session;
    int rank, takeover;

    struct text name;
    struct row_device *devices; /* For one record's rows. */
    struct row_metric *metrics;
    size_t metric_capacity;
    struct record_request request;
};

bool parse_line(struct row_parser *parser, const struct file_line *line);
void parser_close(struct row_parser *parser);

/* The type of a line that begins with it, as those that joules writes do; or 0. */
enum row_type leading_type(const char *bytes);

/* The line as a sample, step or window. */
bool parse_row(struct row_parser *parser, const struct record *record, struct record_row *row);

bool parse_request(struct row_parser *parser, struct record_row *row);
/* A damaged row leaves `serving` as it was. */
bool parse_serving(struct row_parser *parser, struct record_serving *serving);

/* A record that the line belongs to. Only a session_start says much about it. */
struct record *parse_start(struct row_parser *parser, struct pool *pool);
bool parse_phase(struct row_parser *parser, struct record *record, struct pool *pool);
bool parse_end(struct row_parser *parser, struct record *record, struct pool *pool);

/* The line's `ts` as seconds since 1970, or NaN. It is in UTC unless it gives an offset. */
double parse_unix_s(const struct row_parser *parser);

/* ---- Members of an object, which may be NULL ---- */

void member_fault(struct row_parser *parser, const char *key, const char *fault);

/* Any number. It is NaN if there is none, and never a fault. */
double member_number(const struct json_node *object, const char *key);
/* A number that is not negative, as are all but temperatures and training metrics. */
double member_figure(struct row_parser *parser, const struct json_node *object, const char *key);
/* A figure that the row must have. */
double member_needed(struct row_parser *parser, const char *key);
int member_int(const struct json_node *object, const char *key);
bool member_bool(const struct json_node *object, const char *key, bool otherwise);
const char *member_string(const struct json_node *object, const char *key);
const struct json_node *member_array(const struct json_node *object, const char *key);
unsigned member_throttles(const struct json_node *object);

/* The row's name, without the secrets that older records of `bench` have in theirs. */
const char *member_name(struct row_parser *parser);

/* `key` names the energy. The bound, the duration and the powers are beside it. */
joules_result member_result(struct row_parser *parser, const struct json_node *object,
                            const char *key);

/* A device's `id`, or matcha's `uuid`. */
const char *member_identity(const struct json_node *entry);

/*
 * The record's device with the entry's identity, or else its GPU with the entry's `idx`. An entry
 * that has neither is taken by its position. Returns the count of devices if there is no match.
 */
size_t device_of(const struct record *record, const struct json_node *entry, size_t position);

#endif
