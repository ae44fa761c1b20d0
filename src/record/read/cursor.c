/* Streams one record's rows, from its parts in turn. */
#include "record/read/index.h"

struct record_cursor {
    const struct record *record;
    unsigned types;
    const struct record_part *part;
    struct file_lines lines;
    struct file_line line;
    struct row_parser parser;
    struct record_row row;
};

static void move_to(struct record_cursor *cursor, const struct record_part *part,
                    struct file_position at)
{
    cursor->part = part;
    cursor->lines.file = part->file;
    cursor->lines.next = at;
}

struct record_cursor *cursor_open(const struct record *record, unsigned types)
{
    struct pool *pool = pool_child(&record->first_part->file->records->pool);
    struct record_cursor *cursor = POOL_NEW(pool, struct record_cursor, 1);
    *cursor = (struct record_cursor){record, types, .lines = {pool}, .parser = {{pool}}};
    move_to(cursor, record->first_part, record->first_part->first);
    return cursor;
}

static bool read_line(struct record_cursor *cursor)
{
    while (cursor->lines.next.offset > cursor->part->last_offset) {
        if (!cursor->part->next)
            return false;
        move_to(cursor, cursor->part->next, cursor->part->next->first);
    }
    if (lines_next(&cursor->lines, &cursor->line))
        return true;
    struct records *records = cursor->part->file->records;
    texts_add_once(&records->warnings, &records->pool,
                   pool_printf(&records->pool, "rows are missing: %s changed while it was read",
                               cursor->part->file->path));
    return false;
}

/* Most rows of another type or session can be passed without parsing them. */
static bool may_be_wanted(const struct record_cursor *cursor)
{
    const struct file_line *line = &cursor->line;
    const char *session = cursor->record->session;
    return !(leading_type(line->bytes) & ~cursor->types) &&
           (!*session || memmem(line->bytes, line->length, session, strlen(session)) ||
            memchr(line->bytes, '\\', line->length));
}

const struct row_parser *cursor_next_line(struct record_cursor *cursor)
{
    struct row_parser *parser = &cursor->parser;
    while (read_line(cursor)) {
        if (!may_be_wanted(cursor))
            continue;
        if (!parse_line(parser, &cursor->line))
            file_skip_line(&cursor->line, parser->problem);
        else if ((parser->type & cursor->types) && part_owns(cursor->part, parser))
            return parser;
    }
    return NULL;
}

const struct record_row *cursor_next(struct record_cursor *cursor)
{
    while (cursor_next_line(cursor)) {
        if (cursor->parser.type == ROW_REQUEST
                ? parse_request(&cursor->parser, &cursor->row)
                : parse_row(&cursor->parser, cursor->record, &cursor->row))
            return &cursor->row;
        file_skip_line(&cursor->line, cursor->parser.problem);
    }
    return NULL;
}

/* It goes one mark further back than it must, in case the nearer sample is damaged. */
void cursor_seek(struct record_cursor *cursor, double elapsed_s)
{
    const struct record_part *part = cursor->record->first_part;
    for (move_to(cursor, part, part->first); part; part = part->next)
        for (size_t i = 1; i < part->mark_count && part->marks[i].elapsed_s <= elapsed_s; i++)
            move_to(cursor, part, part->marks[i - 1].at);
}

void cursor_close(struct record_cursor *cursor)
{
    if (!cursor)
        return;
    parser_close(&cursor->parser);
    pool_free(cursor->lines.pool);
}
