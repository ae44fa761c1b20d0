/* Writes Prometheus's text format, version 0.0.4, or the same series for OTLP. */
#ifndef JOULES_NET_EXPOSITION_H
#define JOULES_NET_EXPOSITION_H

#include "base/text.h"
#include "net/otlp_message.h"

#define EXPOSITION_TYPE "text/plain; version=0.0.4; charset=utf-8"

struct label {
    const char *name;
    const char *value;
};

struct exposition {
    struct text *out;
    const char *prefix;
    const struct label *common; /* On every sample. Lists of labels end with {0}. */
    const char *name, *help;    /* The family's. `help` is NULL once it is written. */

    struct otlp_message *otlp;   /* Unless it is NULL, it takes the place of `out`. */
    const char *const *unpushed; /* Families and labels that it does not get; NULL ends them. */
};

/* Begins a family, which is left out if it gets no sample. Its name tells a counter by "_total". */
void expose_family(struct exposition *page, const char *name, const char *help);

/* A value that is not finite is left out. `labels` may be NULL, and win over the common ones. */
void expose(struct exposition *page, double value, const struct label *labels);

/* In place of expose(). `counts` are of each bucket alone, with one more for past the bounds. */
void expose_histogram(struct exposition *page, struct label label, size_t bound_count,
                      const double *bounds, const double *counts, double sum);

/* A family of one sample, with only the common labels. */
void expose_single(struct exposition *page, const char *name, const char *help, double value);

/* Adds `text` with _ for each byte that the name of a label or a metric may not hold. */
void add_as_name(struct text *out, const char *text);

#endif
