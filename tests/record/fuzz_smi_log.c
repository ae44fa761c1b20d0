/* Reads any bytes as a log of nvidia-smi. What is not refused must become a sound record. */
#include "record/read/records.h"

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(const struct record *record)
{
    const joules_result *total = &record->total;
    if (!record->ended || total->energy_j < 0 || isinf(total->energy_j) ||
        isfinite(total->energy_j) != isfinite(total->error_j))
        abort();
    double last_s = -1;
    struct record_cursor *cursor = cursor_open(record, ROW_SAMPLE);
    for (const struct record_row *row; (row = cursor_next(cursor)); last_s = row->end_s)
        if (row->end_s <= last_s)
            abort();
    cursor_close(cursor);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* Records have a target of their own. */
    if (size == 0 || memchr(data, '{', size))
        return -1;
    FILE *file = tmpfile();
    if (!file || fwrite(data, 1, size, file) != size || fflush(file) != 0)
        abort();
    char path[32];
    snprintf(path, sizeof path, "/dev/fd/%d", fileno(file));

    struct text why = {0};
    struct records records;
    if (records_read(&records, (char *[]){path, NULL}, (struct records_wish){.reanalyse = size % 2},
                     &why))
        check(records.items[0]);
    else if (why.length == 0)
        abort();
    records_free(&records);
    text_free(&why);
    fclose(file);
    return 0;
}
