/* Window names, interned without a lock so that beginning a window never waits. */
#ifndef JOULES_METER_NAMES_H
#define JOULES_METER_NAMES_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * Past the first limit a name is kept only when it comes again, so that unique ids cannot fill the
 * table.
 */
enum { NEW_NAME_LIMIT = 1024, NAME_LIMIT = 4096, NAME_SLOTS = 2 * NAME_LIMIT };
enum { NAME_LENGTH_LIMIT = 1024, UNIT_LIMIT = 255, UNIT_LENGTH_LIMIT = 64 };

/* A window's device, or else its place among the meter's devices. */
enum { ALL_DEVICES = -1 };

/* Windows that came too fast to be followed, summed by the threads that ended them. */
struct window_sum {
    _Atomic uint64_t count;
    _Atomic int64_t duration_ns;
    _Atomic int64_t first_ns; /* 0 while there are none. */
    _Atomic int64_t last_ns;
    _Atomic double units;
    _Atomic int64_t last_step;
    _Atomic uint64_t skipped_steps;
    _Atomic unsigned char unit;
    _Atomic short device;      /* Of the latest, plus 1. */
    atomic_bool is_incomplete; /* They were for different devices, or one was clipped. */
};

struct name {
    struct window_sum summed;
    struct account *account;  /* The ledger's; NULL until it needs one. */
    _Atomic int64_t ended_ns; /* When one of its windows last ended. */
    struct name *next;        /* The name interned before this one. */
    const char *text;
    uint32_t hash;
};

struct names {
    struct name step;  /* Shared by all steps. */
    struct name other; /* Shared by the names past the limits. */
    struct name *_Atomic newest;
    atomic_int count;
    struct name *_Atomic slots[NAME_SLOTS];
    _Atomic uint32_t refused[NAME_SLOTS]; /* The hashes of names that came once past the limit. */
    char *_Atomic units[UNIT_LIMIT];
};

/* `names` must be zeroed. */
void names_init(struct names *names);
void names_free(struct names *names);

/* NULL if the text is too long; `other` if the table is full or memory short. */
struct name *names_intern(struct names *names, const char *text);

/* NULL if no window has had that name. */
struct name *names_find(struct names *names, const char *text);

/* A unit's number, from 1. It is 0 if the text is empty or too long, or there are too many. */
unsigned char names_intern_unit(struct names *names, const char *text);

/* NULL for 0. */
static inline const char *names_unit(const struct names *names, unsigned char number)
{
    return number ? names->units[number - 1] : NULL;
}

#endif
