/* Reads a span's energy and its error bound off a device's curve. */
#ifndef JOULES_ANALYSIS_BOUND_H
#define JOULES_ANALYSIS_BOUND_H

#include "analysis/curve.h"

struct analysis;

struct curve_span {
    int64_t start_ns;
    int64_t end_ns;
    const struct mark *start_mark; /* Taken before the history was thinned; or NULL. */
    int64_t previous_ns;           /* The end of the last span like it; or 0. */
    bool whole_run;
    bool settled; /* No more will be learnt of it. */
};

/* One device's figure, with the bound still in parts because they add up differently. */
struct energy_terms {
    double energy_j;
    double cut_j;       /* From the two ends; devices that work together err together. */
    double variance_j2; /* From unseen time; independent between devices. */
    double doubt_j;     /* From what is disputed or not yet known. */
    double unseen_j2;   /* That variance before anything else has narrowed it. */
    double power_w;     /* The mean over the time that was measured. */
    bool measured;
    bool complete;
};

struct energy_terms analysis_measure(const struct analysis *analysis,
                                     const struct curve_span *span);

void terms_add(struct energy_terms *sum, const struct energy_terms *terms);

/* For what no term describes, such as the rounding of readings and their stamps. */
#define LEAST_ERROR 0.0025

/* The half-width of the 95% interval. */
double terms_error_j(const struct energy_terms *terms);

#endif
