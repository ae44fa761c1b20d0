/* Whatever lines came before, a reused tree must be the one that jansson would build. */
#include "record/read/shapes.h"

#include <jansson.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = calloc(size + 1, 1);
    memcpy(text, data, size);
    struct shapes shapes = {0};
    for (const char *line = text, *end; line < text + size; line = end + 1) {
        end = memchr(line, '\n', (size_t)(text + size - line));
        end = end ? end : text + size;
        json_error_t error;
        json_t *expected = json_loadb(line, (size_t)(end - line), JSON_ALLOW_NUL, &error);
        const json_t *found = shapes_load(&shapes, line, (size_t)(end - line), &error);
        if (expected ? !json_equal(expected, found) : found != NULL)
            abort();
        json_decref(expected);
    }
    shapes_free(&shapes);
    free(text);
    return 0;
}
