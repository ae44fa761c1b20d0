/* A set of times, as ranges in order. It is the same whatever the order in which they came. */
#ifndef JOULES_ANALYSIS_COVER_H
#define JOULES_ANALYSIS_COVER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct time_range {
    int64_t start_ns;
    int64_t end_ns;
};

/* A zeroed cover is empty. No two of its ranges touch. */
struct cover {
    struct time_range *ranges;
    size_t count;
    size_t capacity;
    int64_t forgotten_ns; /* Nothing is known before this, so that time counts as covered. */
};

void cover_free(struct cover *cover);

/* Both are false if out of memory. */
bool cover_copy(struct cover *copy, const struct cover *cover);
bool cover_add(struct cover *cover, struct time_range range);

/* The index of the first range that ends at or after the time, or `count`. */
size_t cover_find(const struct cover *cover, int64_t time_ns);

/* Takes the first part that is not covered off the front of `rest`. False if there is none. */
bool cover_next_gap(const struct cover *cover, struct time_range *rest, struct time_range *gap);

/* Drops the ranges that ended before the time. */
void cover_forget(struct cover *cover, int64_t before_ns);

#endif
