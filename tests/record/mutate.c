/* Random bytes mostly make a line invalid, so most mutations here change a value or move a line. */
#include <ctype.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);

static size_t splice(uint8_t *data, size_t size, size_t most, size_t from, size_t to,
                     const void *bytes, size_t length)
{
    if (size - (to - from) + length > most)
        return size;
    void *copy = memcpy(malloc(length + 1), bytes, length);
    memmove(data + from + length, data + to, size - to);
    memcpy(data + from, copy, length);
    free(copy);
    return size - (to - from) + length;
}

static size_t past(const uint8_t *data, size_t size, size_t at, int mark)
{
    const uint8_t *found = memchr(data + at, mark, size - at);
    return found ? (size_t)(found - data) + 1 : size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
    static const char *const values[] = {"0",
                                         "0.0",
                                         "-0.0",
                                         "1",
                                         "2",
                                         "0.001",
                                         "7.25",
                                         "1e-300",
                                         "1e18",
                                         "1e9",
                                         "null",
                                         "false",
                                         "true",
                                         "\"\"",
                                         "[]",
                                         "01",
                                         "1.",
                                         "1e+",
                                         "9007199254740993"};
    int choice = rand_r(&seed) % 8;
    if (size == 0 || choice == 0)
        return LLVMFuzzerMutate(data, size, most);
    size_t at = (size_t)rand_r(&seed) % size;
    if (choice <= 2) {
        size_t from = past(data, size, at, '\n'), to = past(data, size, from, '\n');
        size_t place = past(data, size, (size_t)rand_r(&seed) % size, '\n');
        return choice == 1 ? splice(data, size, most, from, to, "", 0)
                           : splice(data, size, most, place, place, data + from, to - from);
    }
    size_t from = past(data, size, at, ':'), to = from;
    while (to < size && (isalnum(data[to]) || data[to] == '.'))
        to++;
    const char *value = values[(size_t)rand_r(&seed) % (sizeof values / sizeof *values)];
    return to > from ? splice(data, size, most, from, to, value, strlen(value)) : size;
}
