#include "record/kept_rows.h"

#include <pthread.h>
#include <stdlib.h>

enum { MOST_BYTES = 8000000 };

struct kept_rows {
    pthread_mutex_t lock;
    struct text lines;
    bool left_out;
};

struct kept_rows *kept_rows_new(void)
{
    struct kept_rows *rows = calloc(1, sizeof *rows);
    if (rows)
        pthread_mutex_init(&rows->lock, NULL);
    return rows;
}

void kept_rows_free(struct kept_rows *rows)
{
    if (!rows)
        return;
    pthread_mutex_destroy(&rows->lock);
    text_free(&rows->lines);
    free(rows);
}

bool kept_rows_admit(struct kept_rows *rows)
{
    pthread_mutex_lock(&rows->lock);
    rows->left_out |= rows->lines.length >= MOST_BYTES;
    bool admitted = !rows->left_out;
    pthread_mutex_unlock(&rows->lock);
    return admitted;
}

void kept_rows_add(void *context, const struct text *row)
{
    struct kept_rows *rows = context;
    pthread_mutex_lock(&rows->lock);
    if (!row->failed)
        text_add_bytes(&rows->lines, row->bytes, row->length);
    rows->left_out |= row->failed || rows->lines.failed;
    pthread_mutex_unlock(&rows->lock);
}

bool kept_rows_copy(struct kept_rows *rows, struct text *out)
{
    pthread_mutex_lock(&rows->lock);
    text_add_bytes(out, text_string(&rows->lines), rows->lines.length);
    bool whole = !rows->left_out;
    pthread_mutex_unlock(&rows->lock);
    return whole;
}
