/* Window names, interned without a lock so that beginning a window never waits. */
#ifndef JOULES_METER_NAMES_H
#define JOULES_METER_NAMES_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { NAME_LIMIT = 1024, NAME_LENGTH_LIMIT = 1024, NAME_SLOTS = 4 * NAME_LIMIT };

/* Windows that came too fast to be followed, summed by the threads that ended them. */
struct tally {
    _Atomic uint64_t count;
    _Atomic int64_t duration_ns;
    _Atomic int64_t first_ns; /* 0 while there are none. */
    _Atomic int64_t last_ns;
    _Atomic double units;
    _Atomic int64_t last_step;
    _Atomic uint64_t skipped_steps;
};

/* The ledger's totals for one name. */
struct account {
    uint64_t count;
    int64_t start_ns;
    int64_t duration_ns;
    double energy_j;
    double error_j;
    bool measured; /* Of any of its windows, as is the next. */
    bool incomplete;
    int64_t unswept_ns; /* The part of its duration that the phase fit did not see. */
    int place;          /* In order of first use, from 1; 0 until then. */
    int depth;          /* Windows open at the sweep's time. */
    int64_t since_ns;
    double since_j;
};

struct name {
    struct tally tally;
    struct account account;
    _Atomic int64_t ended_ns; /* When one of its windows last ended. */
    struct name *next;        /* The name interned before this one. */
    const char *text;
    uint32_t hash;
};

struct names {
    struct name step;  /* Shared by all steps. */
    struct name other; /* Shared by the names past NAME_LIMIT. */
    struct name *_Atomic newest;
    atomic_int count;
    struct name *_Atomic slots[NAME_SLOTS];
};

/* `names` must be zeroed. */
void names_init(struct names *names);
void names_free(struct names *names);

/* NULL if the text is too long; `other` if the table is full or memory short. */
struct name *names_intern(struct names *names, const char *text);

#endif
