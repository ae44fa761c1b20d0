/* What a fit says of each name, and the limits within which it can. */
#ifndef JOULES_ANALYSIS_FINDING_H
#define JOULES_ANALYSIS_FINDING_H

#include <stdbool.h>
#include <stdint.h>

/* A name is separable if its bound is within this part of its energy, or of its time's. */
#define SEPARABLE_PART (1.0 / 3)
/* How far outside a range of time its samples may have seen. */
#define FIT_REACH_NS INT64_C(3000000000)

enum { FIT_LEAST_REPEATS = 3, FIT_MOST_NAMES = 2048 };

/* Why a name's bound may be too wide to separate it. */
enum cause {
    CAUSE_FEW,
    CAUSE_IN_STEP,
    CAUSE_BRIEF,
    CAUSE_NOISY,
    CAUSE_CROWDED,
    CAUSE_SUMMED,
    CAUSE_UNMEASURED,
    CAUSE_COUNT
};

/* What the fit says of one name. */
struct finding {
    bool is_mixture; /* Given. It stands for many names, and so never repeats. */
    double shift_j;
    double error_j;      /* Infinite if the fit does not bound it. The curve's level is extra. */
    double flaw_j;       /* A further term, for how far the load is from any model. */
    double unread_part;  /* Of its edges, those that no sample saw. */
    double explained_j2; /* The part of the curve's variance that no longer applies. */
    enum cause cause;
};

#endif
