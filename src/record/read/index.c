#include "record/read/index.h"

#include <errno.h>
#include <inttypes.h>

enum { RECORD_FORMAT = 1, RECORDS_IN_FILE = 100000, CHAINS = 4096, MARKS = 32 };
/* A file is not a record if this many lines come before the first row. */
enum { PATIENCE_LINES = 100 };

/* Timestamps are written to the millisecond. */
#define STAMP_SLACK_S 0.0015
/* A row that follows a session_end is still that record's, if their times agree this well. */
#define LATE_ROW_SLACK_S 0.05

static struct record_part **chain_of(const struct row_parser *row)
{
    const struct record_file *file = row->line->file;
    size_t hash = (size_t)file->inode + (size_t)file->first;
    for (const char *at = *row->session ? row->session : row->run_id; *at; at++)
        hash = hash * 31 + (unsigned char)*at;
    return &file->records->chains[hash % CHAINS];
}

static bool matches(const struct record *record, const struct row_parser *row, int rank)
{
    return (rank < 0 || record->rank < 0 || rank == record->rank) &&
           row->takeover == record->takeover && strcmp(row->session, record->session) == 0 &&
           strcmp(row->run_id, record->run_id) == 0;
}

/* When the row's record began, going by the row's own times; or NaN. */
static double implied_start_unix_s(const struct row_parser *row)
{
    double duration_s = member_number(row->root, "duration_s");
    return parse_unix_s(row) - (row->type == ROW_SAMPLE ? member_number(row->root, "elapsed_s")
                                : row->type == ROW_END  ? duration_s
                                : row->type & (ROW_STEP | ROW_WINDOW | ROW_REQUEST)
                                    ? member_number(row->root, "start_s") + duration_s
                                    : NAN);
}

static double misfit_s(const struct record_part *part, const struct row_parser *row)
{
    const struct record *record = part->record;
    const struct json_node *device = node_next(member_array(row->root, "devices"), NULL);
    return fmax(fabs(implied_start_unix_s(row) - record->start_unix_s), 0) +
           (record->ended && part->last_offset < row->line->at.offset ? LATE_ROW_SLACK_S : 0) +
           (device && device_of(record, device, 0) == record->device_count ? 1e9 : 0);
}

/* NULL if none matches. Of parts that fit equally well, the latest wins. */
static struct record_part *part_of_row(const struct row_parser *row)
{
    struct record_part *best = NULL;
    double best_s = INFINITY;
    for (struct record_part *part = *chain_of(row); part && best_s > STAMP_SLACK_S;
         part = part->earlier) {
        if (part->file != row->line->file || part->first.offset > row->line->at.offset ||
            !matches(part->record, row, row->rank))
            continue;
        if (!part->ambiguous && !best)
            return part;
        double own_s = part->ambiguous ? misfit_s(part, row) : INFINITY;
        if (own_s < best_s - STAMP_SLACK_S) {
            best = part;
            best_s = own_s;
        }
    }
    return best;
}

bool part_owns(const struct record_part *part, const struct row_parser *parser)
{
    return matches(part->record, parser, parser->rank) &&
           (!part->ambiguous || part == part_of_row(parser));
}

struct file_scan {
    struct record_file *file;
    struct pool *pool;
    struct row_parser parser;
    struct file_line line;
    size_t part_count;
    bool any_ambiguous;
    struct text *why; /* It is empty unless the file is refused. */
};

/* Begins a record at this line. NULL if the line is damaged. */
static struct record_part *add_part(struct file_scan *scan)
{
    struct record *record = parse_start(&scan->parser, scan->pool);
    if (!record)
        return NULL;
    struct record_file *file = scan->file;
    if (scan->part_count++ == RECORDS_IN_FILE)
        text_printf(scan->why, "%s:%" PRIu64 ": the file holds over %d runs or ranks; split it",
                    file->path, scan->line.at.line, RECORDS_IN_FILE);
    struct record_part *part = POOL_NEW(scan->pool, struct record_part, 1);
    struct record_part **chain = chain_of(&scan->parser);
    *part = (struct record_part){
        file, record, *chain, scan->line.at, scan->line.at.offset, .first_stamp = "", .stride = 1};
    record->path = file->path;
    record->first_part = *chain = part;
    *POOL_ADD(scan->pool, file->records->items, file->records->count) = record;

    struct record_part *other = *record->session ? NULL : part->earlier;
    for (size_t i = 0; other && i < NEIGHBOURS; i++, other = other->earlier)
        if (other->file == file && !other->record->ended &&
            matches(other->record, &scan->parser, -1))
            other->ambiguous = part->ambiguous = scan->any_ambiguous = true;
    return part;
}

static void take_start(struct file_scan *scan)
{
    double format = member_figure(&scan->parser, scan->parser.root, "format");
    if (format > RECORD_FORMAT)
        text_printf(scan->why,
                    "%s:%" PRIu64 ": the record has format %g, but this joules reads format %d; "
                    "upgrade it",
                    scan->file->path, scan->line.at.line, format, RECORD_FORMAT);
    else
        add_part(scan);
}

/* A row whose session_start is missing begins a record itself. NULL if it cannot. */
static struct record_part *find_part(struct file_scan *scan, struct record_part *part)
{
    struct row_parser *row = &scan->parser;
    if (part && !part->record->ended)
        return part;
    double start_unix_s = implied_start_unix_s(row);
    if (part && !(fabs(start_unix_s - part->record->start_unix_s) > LATE_ROW_SLACK_S))
        return part;
    if (isnan(start_unix_s))
        start_unix_s = parse_unix_s(row) - fmax(member_number(row->root, "duration_s"), 0);
    if (!(start_unix_s > 0) || !*row->run_id)
        member_fault(row, "it", "belongs to no session_start");
    if ((part = add_part(scan)))
        part->record->start_unix_s = start_unix_s;
    return part;
}

/* When the marks are full, every other one is dropped. */
static void mark_sample(struct record_part *part, struct sample_mark mark, struct pool *pool)
{
    if (part->sample_rows++ % part->stride != 0)
        return;
    if (!part->marks)
        part->marks = POOL_NEW(pool, struct sample_mark, MARKS);
    if (part->mark_count == MARKS) {
        part->mark_count /= 2;
        part->stride *= 2;
        for (size_t i = 0; i < part->mark_count; i++)
            part->marks[i] = part->marks[2 * i];
    }
    part->marks[part->mark_count++] = mark;
}

static void count_step(struct record_part *part, struct row_parser *row)
{
    double steps = fmax(1, member_figure(row, row->root, "step_gap"));
    double energy_j = member_figure(row, row->root, "energy_j");
    double duration_s = member_needed(row, "duration_s");
    if (row->problem)
        return;
    part->step_rows++;
    part->steps += steps;
    part->step_duration_s += duration_s;
    part->measured_steps += isnan(energy_j) ? 0 : steps;
    part->step_energy_j = plus(part->step_energy_j, energy_j);
}

static void take_row(struct file_scan *scan)
{
    struct row_parser *row = &scan->parser;
    struct record_part *part = part_of_row(row);
    if (part && row->type == ROW_READINGS)
        part->last_offset = scan->line.at.offset;
    if (row->type == ROW_READINGS || !(part = find_part(scan, part)))
        return;
    if (row->type == ROW_SAMPLE)
        mark_sample(part,
                    (struct sample_mark){scan->line.at, member_number(row->root, "elapsed_s")},
                    scan->pool);
    else if (row->type == ROW_STEP)
        count_step(part, row);
    else if (row->type == ROW_WINDOW)
        part->window_rows++;
    else if (row->type == ROW_REQUEST)
        part->request_rows++;
    else if (row->type == ROW_SERVING)
        part->has_serving |= parse_serving(row, &part->serving);
    else if (row->type == ROW_PHASE)
        parse_phase(row, part->record, scan->pool);
    else
        parse_end(row, part->record, scan->pool);
    part->last_offset = scan->line.at.offset;
    part->bytes += scan->line.length;
    if (!*part->first_stamp && *member_string(row->root, "ts"))
        part->first_stamp = pool_string(scan->pool, member_string(row->root, "ts"));
}

/* `problem` is that of the first line, or "" if it had none, or NULL if there is no line. */
static void explain(const struct file_lines *lines, const char *problem, struct text *why)
{
    const char *path = lines->file->path;
    if (lines->error == E2BIG)
        text_printf(why, "%s:%" PRIu64 ": the line is over %d MiB long, so not a row of a record",
                    path, lines->next.line, LINE_LIMIT_MIB);
    else if (lines->error == EMSGSIZE)
        text_printf(why,
                    "%s:%" PRIu64 ": the line has over %d commas and opening brackets, so is not a "
                    "row of a record",
                    path, lines->next.line, LINE_LIMIT_VALUES);
    else if (lines->error)
        text_printf(why, "cannot read %s: %s", path, strerror(lines->error));
    else if (!problem)
        text_printf(why, "%s is empty; 'joules run --output FILE' writes a record", path);
    else
        text_printf(why,
                    "%s is not a joules record, which is JSON Lines in plain UTF-8, as --output "
                    "writes it (%s)",
                    path, *problem ? problem : "it has no session_start");
}

static bool index_file(struct record_file *file, struct text *why)
{
    struct records *records = file->records;
    struct pool *scratch = pool_child(&records->pool);
    struct file_scan scan = {file, &records->pool, {{scratch}}, .why = why};
    struct file_lines lines = {scratch, file, {file->first, 1}};
    size_t old_warnings = records->warnings.count, strange_lines = 0;
    const char *first_problem = NULL;
    while (!why->length && strange_lines < PATIENCE_LINES && lines_next(&lines, &scan.line)) {
        first_problem = first_problem ? first_problem : "";
        /* Most of a large job's bytes are the devices in these rows, which no total needs. */
        scan.parser.json.skips_arrays =
            !scan.any_ambiguous &&
            (leading_type(scan.line.bytes) & (ROW_SAMPLE | ROW_STEP | ROW_WINDOW | ROW_REQUEST));
        if (parse_line(&scan.parser, &scan.line) && scan.parser.type)
            (scan.parser.type == ROW_START ? take_start : take_row)(&scan);
        if (!scan.parser.problem)
            continue;
        file_skip_line(&scan.line, scan.parser.problem);
        if (scan.part_count == 0 && strange_lines++ == 0)
            first_problem = pool_printf(scan.pool, "line %" PRIu64 ": %s", scan.line.at.line,
                                        scan.parser.problem);
    }
    parser_close(&scan.parser);
    pool_free(scratch);
    if (why->length || (scan.part_count > 0 && !lines.error))
        return !why->length;

    explain(&lines, first_problem, why);
    /* A directory may hold logs too, and one rank may have died before it wrote a row. */
    bool is_empty = !first_problem && !lines.error;
    if (scan.part_count > 0 || (file->named && !(is_empty && records->found_count > 1)))
        return false;
    records->warnings.count = old_warnings;
    if (file->named || strstr(base_name(file->path), ".jsonl"))
        texts_add(&records->warnings, scan.pool,
                  pool_printf(scan.pool, "skipped a file: %s", text_string(why)));
    text_clear(why);
    return true;
}

bool index_files(struct records *records, struct text *why)
{
    records->count = 0;
    records->chains = POOL_NEW(&records->pool, struct record_part *, CHAINS);
    text_clear(why);
    for (size_t i = 0; i < records->found_count; i++)
        if (!index_file(records->found[i], why))
            return false;
    return true;
}
