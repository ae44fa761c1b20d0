/* The one pass through a file, which gives each row to its record. */
#include "record/read/place.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

/* A file is not a record if this many lines come before the first row. */
enum { PATIENCE_LINES = 100 };
enum { CHAINS = 4096 };

/* Times are written to the millisecond. */
#define STAMP_SLACK_S 0.0015
/* A record that has been silent for this long, beyond its interval, has ended. */
#define SILENCE_S 5.0

struct scan {
    struct source_file *source;
    struct pool *pool;
    struct parser parser;
    struct line line;
    struct heading heading;
    bool parsed; /* The parser holds this line. */
    struct text *why;
    bool refused;
    struct part *chains[CHAINS]; /* The latest part, by a hash of its run id. */
};

static struct part **chain_of_line(struct scan *scan)
{
    size_t hash = 0;
    for (size_t i = 0; i < scan->heading.run_id_length; i++)
        hash = hash * 31 + (unsigned char)scan->heading.run_id[i];
    return &scan->chains[hash % CHAINS];
}

static bool ensure_parsed(struct scan *scan)
{
    return scan->parsed || (scan->parsed = parse_line(&scan->parser, &scan->line, &scan->heading));
}

bool part_matches(const struct part *part, const struct heading *heading)
{
    const struct record *record = part->record;
    if (heading->session_length > 0 && *record->session &&
        (strlen(record->session) != heading->session_length ||
         memcmp(record->session, heading->session, heading->session_length) != 0))
        return false;
    return (isnan(heading->rank) || record->rank < 0 || heading->rank == record->rank) &&
           heading->takeover == record->takeover &&
           strlen(record->run_id) == heading->run_id_length &&
           memcmp(record->run_id, heading->run_id, heading->run_id_length) == 0;
}

struct part *part_fitting(const struct source_file *source, struct parser *parser,
                          const struct heading *heading, off_t offset)
{
    double start_unix_s = parse_implied_start(parser, heading->type), best_s = INFINITY;
    struct part *best = NULL;
    for (size_t i = source->part_count; i-- > 0;) {
        struct part *part = source->parts[i];
        const struct record *record = part->record;
        if (part->first.offset > offset || (record->ended && part->last_offset < offset) ||
            !part_matches(part, heading))
            continue;
        double misfit_s = isnan(start_unix_s) ? 0 : fabs(start_unix_s - record->start_unix_s);
        misfit_s += parse_names_others(parser, record) ? 1e9 : 0;
        if (misfit_s < best_s - STAMP_SLACK_S) {
            best = part;
            best_s = misfit_s;
        }
    }
    return best;
}

static struct record *new_record(struct scan *scan)
{
    struct record *record = pool_array(scan->pool, 1, sizeof *record);
    const struct heading *heading = &scan->heading;
    *record = (struct record){
        .path = scan->source->path,
        .run_id = pool_printf(scan->pool, "%.*s", (int)heading->run_id_length, heading->run_id),
        .session = pool_printf(scan->pool, "%.*s", (int)heading->session_length,
                               heading->session_length ? heading->session : ""),
        .rates = RATES_UNSET,
        .total = result_unknown(),
        .steps = sums_unknown(),
        .run_units = units_unknown(),
        .place = pool_array(scan->pool, 1, sizeof *record->place),
    };
    record->hostname = record->job = record->launcher = record->region = record->scope = "";
    record->writer = record->driver_version = record->energy_source = "";
    record->pid = record->local_rank = record->node_rank = record->world_size = -1;
    record->takeover = (int)fmin(heading->takeover, 1e9);
    record->node_count = record->exit_code = -1;
    record->rank = heading->rank < 1e9 ? (int)heading->rank : -1;
    record->interval_s = record->estimated_energy_j = record->total_samples = NAN;
    record->total_steps = record->summed_windows = record->lost_rows = record->energy_per_step_j =
        NAN;
    return record;
}

static struct part *add_part(struct scan *scan, struct record *record)
{
    struct source_file *source = scan->source;
    struct part *part = pool_array(scan->pool, 1, sizeof *part);
    struct part **chain = chain_of_line(scan);
    *part = (struct part){source, record, *chain, scan->line.at, scan->line.at.offset, .stride = 1};
    *chain = part;
    if (source->part_count == RECORDS_IN_FILE) {
        text_printf(scan->why, "%s:%" PRIu64 ": the file holds over %d runs or ranks; split it",
                    source->path, scan->line.at.line, RECORDS_IN_FILE);
        scan->refused = true;
    }
    *POOL_ADD(scan->pool, source->parts, source->part_count) = part;
    *POOL_ADD(scan->pool, record->place->parts, record->place->part_count) = part;
    *POOL_ADD(scan->pool, source->records->items, source->records->count) = record;
    return part;
}

static bool is_alive_at(const struct part *part, double unix_s)
{
    const struct record *record = part->record;
    double heard_unix_s =
        fmax(record->start_unix_s, stamp_unix_s(part->last_stamp, strlen(part->last_stamp)));
    return !record->ended && unix_s < heard_unix_s + fmax(record->interval_s, 0) + SILENCE_S;
}

static bool begin_record(struct scan *scan)
{
    double format;
    if (!parse_format(&scan->parser, &format))
        return false;
    if (format > RECORD_FORMAT) {
        text_printf(scan->why,
                    "%s:%" PRIu64 ": the record has format %g, but this joules reads format %d; "
                    "upgrade it",
                    scan->source->path, scan->line.at.line, format, RECORD_FORMAT);
        return scan->refused = true;
    }
    struct record *record = new_record(scan);
    if (!parse_start(&scan->parser, record, scan->pool))
        return false;
    /* Later rows may not repeat the rank. */
    struct heading any_rank = scan->heading;
    any_rank.rank = NAN;
    struct part *part = add_part(scan, record);
    struct part *other = part->earlier;
    for (size_t i = 0; other && i < NEIGHBOURS; i++, other = other->earlier) {
        if (!other->record->ended && part_matches(other, &any_rank) &&
            is_alive_at(other, record->start_unix_s)) {
            other->shares_id = part->shares_id = true;
            if (part_matches(other, &scan->heading))
                other->shares_rank = part->shares_rank = true;
        }
    }
    return true;
}

static struct part *latest_match(struct scan *scan)
{
    struct part *part = *chain_of_line(scan);
    while (part && !part_matches(part, &scan->heading))
        part = part->earlier;
    return part;
}

/* NULL if the row is damaged. */
static struct part *find_part(struct scan *scan)
{
    struct part *part = latest_match(scan);
    if (part && !part_in_doubt(part, &scan->heading) && !part->record->ended)
        return part;
    if (!ensure_parsed(scan))
        return NULL;
    struct part *fitting =
        part && part_in_doubt(part, &scan->heading)
            ? part_fitting(scan->source, &scan->parser, &scan->heading, scan->line.at.offset)
            : NULL;
    if (fitting)
        return fitting;

    /* In a file that was sorted by time, a row can follow its session_end. */
    double start_unix_s = parse_implied_start(&scan->parser, scan->heading.type);
    if (part && !(fabs(start_unix_s - part->record->start_unix_s) > 0.05))
        return part;
    if (isnan(start_unix_s))
        start_unix_s = stamp_unix_s(scan->heading.stamp, scan->heading.stamp_length) -
                       fmax(scan->heading.duration_s, 0);
    if (!(start_unix_s > 0) || scan->heading.run_id_length == 0) {
        scan->parser.problem = "it belongs to no session_start";
        return NULL;
    }
    struct record *record = new_record(scan);
    record->start_unix_s = start_unix_s;
    record->place->headless = true;
    return add_part(scan, record);
}

static void mark_sample(struct scan *scan, struct part *part)
{
    struct sample_mark mark = {scan->line.at, scan->heading.elapsed_s};
    part->recent[part->sample_rows % RECENT] = mark;
    if (part->sample_rows++ % part->stride != 0)
        return;
    if (!part->marks)
        part->marks = pool_array(scan->pool, MARKS, sizeof *part->marks);
    if (part->mark_count == MARKS) {
        part->mark_count /= 2;
        part->stride *= 2;
        for (size_t i = 0; i < part->mark_count; i++)
            part->marks[i] = part->marks[2 * i];
    }
    part->marks[part->mark_count++] = mark;
}

static void count_step(struct part *part, const struct heading *heading)
{
    double steps = fmax(1, heading->step_gap);
    part->step_rows++;
    part->steps += steps;
    part->step_duration_s += heading->duration_s;
    if (!isnan(heading->energy_j)) {
        part->measured_steps += steps;
        part->step_energy_j += heading->energy_j;
    }
}

static size_t count_of(const struct line *line, char byte)
{
    size_t count = 0;
    const char *end = line->bytes + line->length;
    for (const char *at = line->bytes; (at = memchr(at, byte, (size_t)(end - at))); at++)
        count++;
    return count;
}

/* A row that was cut just after an inner object ends as a whole one does. */
static bool peek(struct scan *scan)
{
    return heading_peek(&scan->line, ~0U, &scan->heading) &&
           count_of(&scan->line, '{') == count_of(&scan->line, '}');
}

/* False if the line is damaged. */
static bool take_line(struct scan *scan)
{
    const struct heading *heading = &scan->heading;
    scan->parsed = false;
    if (!peek(scan) && !ensure_parsed(scan))
        return false;
    if (!heading->type)
        return true;
    if (heading->type == ROW_START)
        return begin_record(scan);
    if (heading->type == ROW_READINGS) {
        struct part *owner = latest_match(scan);
        if (owner)
            owner->last_offset = scan->line.at.offset;
        return true;
    }
    struct part *part = find_part(scan);
    if (!part ||
        (heading->type == ROW_PHASE && !parse_phase(&scan->parser, part->record, scan->pool)) ||
        (heading->type == ROW_END && !parse_end(&scan->parser, part->record, scan->pool)))
        return false;

    part->last_offset = scan->line.at.offset;
    part->bytes += (off_t)scan->line.length;
    size_t length = heading->stamp_length < STAMP_BYTES ? heading->stamp_length : 0;
    memcpy(part->last_stamp, heading->stamp, length);
    part->last_stamp[length] = '\0';
    if (!part->first_stamp[0])
        memcpy(part->first_stamp, part->last_stamp, STAMP_BYTES);
    if (heading->type == ROW_SAMPLE)
        mark_sample(scan, part);
    if (heading->type == ROW_STEP)
        count_step(part, heading);
    part->window_rows += heading->type == ROW_WINDOW;
    return true;
}

static void explain(const struct source_file *source, const struct lines *lines, bool empty,
                    const char *first_problem, struct text *why)
{
    if (lines->error == E2BIG)
        text_printf(why, "%s:%" PRIu64 ": the line is over %d MiB long, so not a row of a record",
                    source->path, lines->next.line, RECORD_LINE_MIB);
    else if (lines->error == EMSGSIZE)
        text_printf(
            why,
            "%s:%" PRIu64
            ": the line has over %d commas and opening brackets, so is not a row of a record",
            source->path, lines->next.line, RECORD_LINE_MARKS);
    else if (lines->error)
        text_printf(why, "cannot read %s: %s", source->path, strerror(lines->error));
    else if (empty)
        text_printf(why, "%s is empty; 'joules run --output FILE' writes a record", source->path);
    else
        text_printf(why,
                    "%s is not a joules record, which is JSON Lines in plain UTF-8, as --output "
                    "writes it (%s)",
                    source->path, first_problem ? first_problem : "it has no session_start");
}

bool source_scan(struct source_file *source, struct text *why)
{
    struct records *records = source->records;
    struct scan scan = {source, &records->pool, .why = why};
    struct lines lines = {source, {source->first, 1}};
    size_t old_warnings = records->warnings.count, strange_lines = 0;
    const char *first_problem = NULL;
    bool empty = true;
    while (!scan.refused && strange_lines < PATIENCE_LINES && lines_next(&lines, &scan.line)) {
        empty = false;
        if (take_line(&scan))
            continue;
        source_skip(source, &scan.line, scan.parser.problem);
        if (source->part_count == 0 && strange_lines++ == 0)
            first_problem = pool_printf(scan.pool, "line %" PRIu64 ": %s", scan.line.at.line,
                                        scan.parser.problem);
    }
    lines_free(&lines);
    parser_free(&scan.parser);
    if (scan.refused || (source->part_count > 0 && !lines.error))
        return !scan.refused;

    explain(source, &lines, empty, first_problem, why);
    if (source->part_count > 0)
        return false;
    /* A directory may hold logs too, and one rank may have died before it wrote a row. */
    records->warnings.count = old_warnings;
    if (source->named && !(empty && !lines.error && records->sources->count > 1))
        return false;
    if (source->named || strstr(strrchr(source->path, '/'), ".jsonl"))
        *POOL_ADD(scan.pool, records->warnings.items, records->warnings.count) =
            pool_printf(scan.pool, "skipped a file: %s", text_string(why));
    text_clear(why);
    return true;
}
