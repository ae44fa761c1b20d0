/*
 * Divides a server's energy among its requests, from what a client can see of them: when each began
 * and ended, when its tokens came, and how many there were. costs.h has the convention.
 *
 * The energy comes in slices of equal length, which are joined into spans. A span waits until the
 * prompts and tokens in it are known, which for a proxy is when their replies end. Then it is
 * divided once, by the fit as it stands, and a request is settled when its last span is.
 */
#ifndef JOULES_ANALYSIS_BATCHING_H
#define JOULES_ANALYSIS_BATCHING_H

#include "analysis/costs.h"

#define SLICE_NS INT64_C(250000000)

/* By this time, this many output tokens had come. */
struct token_count {
    int64_t time_ns;
    double count;
};

/* What a request has been charged so far. */
struct charges {
    double work[WORK_KINDS];
    struct share_terms terms;
    bool prompt_is_guessed; /* Its wait was shared by time, so its prompt is never charged. */
    bool is_guessed;        /* So was some of its time, for any reason. */
    bool is_incomplete;
};

/* What is known of a request so far. Its owner fills in the first part, and may do so again. */
struct served {
    int64_t start_ns;
    int64_t first_ns;     /* Of its first output token; INT64_MAX until there is one. */
    int64_t end_ns;       /* INT64_MAX while it is open. */
    double prompt_tokens; /* With those from a cache. NaN if unknown. */
    double cached_tokens; /* NaN if unknown. The whole prompt is then charged. */
    double output_tokens; /* The server's own count, to which those seen are scaled; or NaN. */

    struct token_count *counts; /* From served_count(). */
    size_t count_count, count_capacity;
    int64_t turn_ns; /* The latest first token of those that began before it. */
    struct charges charges;
    struct served *next;
};

/* Notes how many tokens have come. A few times a second is enough. */
void served_count(struct served *served, int64_t time_ns, double count);

struct slice {
    double energy_j, error_j;
    int64_t end_ns;
    bool is_complete; /* Its energy is whole, and all its requests are known of. */
};

/* Zero it, and set the first two members. */
struct batching {
    double given_idle_w; /* Or NaN. */
    int64_t divided_ns;  /* Where the first slice begins. Before it, all is divided. */
    struct slice *slices;
    size_t slice_count, slice_capacity;
    struct served *first, *last; /* Those not yet settled, in order of their start. */
    double highest_w;            /* Of any span. */
    bool has_learnt;
    struct cost_evidence evidence;
    struct costs costs;
};

void batching_add(struct batching *batching, struct served *served);

/* Where the next slice begins. */
int64_t batching_reached_ns(const struct batching *batching);
/* False if out of memory. */
bool batching_add_slice(struct batching *batching, struct slice slice);

/*
 * Divides the spans that are ready, and those that began before `overdue_ns` even if they are not.
 * INT64_MAX is for the end of the run. The first half minute is held back for a first fit, unless a
 * share `is_awaited`. Returns the requests that have settled, as a list that is the caller's again.
 */
struct served *batching_advance(struct batching *batching, int64_t overdue_ns, bool is_awaited);

/* The share that a settled request was given. The shares of all requests add up to their spans. */
struct priced batching_share(const struct batching *batching, const struct served *served);

void served_free(struct served *served);
/* The requests stay the caller's. */
void batching_free(struct batching *batching);

#endif
