#include "record/read/place.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct record_cursor {
    const struct record *record;
    unsigned types;
    size_t part;
    struct lines lines;
    struct line line;
    struct heading heading;
    struct parser parser;
    bool parsed; /* The parser holds this line. */
    struct record_row row;
};

struct bookmark {
    size_t part;
    struct position at;
};

static void move_to(struct record_cursor *cursor, struct bookmark bookmark)
{
    cursor->part = bookmark.part;
    cursor->lines.source = cursor->record->place->parts[bookmark.part]->source;
    cursor->lines.next = bookmark.at;
}

struct record_cursor *cursor_open(const struct record *record, unsigned types)
{
    struct record_cursor *cursor = must_resize(NULL, 1, sizeof *cursor);
    *cursor = (struct record_cursor){record, types};
    move_to(cursor, (struct bookmark){0, record->place->parts[0]->first});
    return cursor;
}

static bool ensure_parsed(struct record_cursor *cursor)
{
    if (!cursor->parsed &&
        !(cursor->parsed = parse_line(&cursor->parser, &cursor->line, &cursor->heading)))
        source_skip(cursor->lines.source, &cursor->line, cursor->parser.problem);
    return cursor->parsed;
}

static bool next_line(struct record_cursor *cursor)
{
    const struct record_place *place = cursor->record->place;
    struct lines *lines = &cursor->lines;
    while (lines->next.offset > place->parts[cursor->part]->last_offset) {
        if (cursor->part + 1 == place->part_count)
            return false;
        move_to(cursor, (struct bookmark){cursor->part + 1, place->parts[cursor->part + 1]->first});
    }
    if (lines_next(lines, &cursor->line))
        return true;
    struct records *records = lines->source->records;
    texts_add_once(&records->warnings, &records->pool,
                   pool_printf(&records->pool, "rows are missing: %s changed while it was read",
                               lines->source->path));
    return false;
}

/* Stops at the record's next row of a wanted type, with its heading read. */
static bool advance(struct record_cursor *cursor)
{
    const struct heading *heading = &cursor->heading;
    while (next_line(cursor)) {
        const struct part *part = cursor->record->place->parts[cursor->part];
        cursor->parsed = false;
        if ((heading_peek(&cursor->line, cursor->types, &cursor->heading) ||
             ensure_parsed(cursor)) &&
            (heading->type & cursor->types) && part_matches(part, heading) &&
            (!part_in_doubt(part, heading) ||
             (ensure_parsed(cursor) && part == part_fitting(part->source, &cursor->parser, heading,
                                                            cursor->line.at.offset))))
            return true;
    }
    return false;
}

const struct record_row *cursor_next(struct record_cursor *cursor)
{
    while (advance(cursor)) {
        if (!ensure_parsed(cursor) || !(cursor->heading.type & cursor->types))
            continue;
        if (parse_row(&cursor->parser, cursor->record, cursor->heading.type, &cursor->row))
            return &cursor->row;
        source_skip(cursor->lines.source, &cursor->line, cursor->parser.problem);
    }
    return NULL;
}

const struct line *cursor_next_line(struct record_cursor *cursor, struct source_file **source)
{
    bool found = advance(cursor);
    *source = cursor->lines.source;
    return found ? &cursor->line : NULL;
}

void cursor_seek(struct record_cursor *cursor, double elapsed_s)
{
    const struct record_place *place = cursor->record->place;
    struct bookmark best = {0, place->parts[0]->first};
    for (size_t i = 0; i < place->part_count; i++) {
        const struct part *part = place->parts[i];
        /* The one before the last that is early enough, in case that last is damaged. */
        for (size_t j = 1; j < part->mark_count && part->marks[j].elapsed_s <= elapsed_s; j++)
            best = (struct bookmark){i, part->marks[j - 1].at};
        if (part->sample_rows >= RECENT &&
            part->recent[(part->sample_rows - 1) % RECENT].elapsed_s <= elapsed_s)
            best = (struct bookmark){i, part->recent[part->sample_rows % RECENT].at};
    }
    move_to(cursor, best);
}

void cursor_skip(struct record_cursor *cursor, double elapsed_s)
{
    struct bookmark last = {cursor->part, cursor->lines.next}, second_last = last;
    while (advance(cursor) && cursor->heading.elapsed_s <= elapsed_s) {
        second_last = last;
        last = (struct bookmark){cursor->part, cursor->line.at};
    }
    move_to(cursor, second_last);
}

void cursor_close(struct record_cursor *cursor)
{
    if (!cursor)
        return;
    lines_free(&cursor->lines);
    parser_free(&cursor->parser);
    free(cursor);
}
