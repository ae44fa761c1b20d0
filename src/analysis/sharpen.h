/*
 * The attribution: where the energy really was, near the edges at which the curve blurs it.
 *
 * A cell whose sample saw a fitted name open or close gets the model's power, plus what the sample
 * read beyond the model, spread over the cell by time. Everywhere else the curve is right as it is.
 * The difference from the curve is carried along and paid back, so the curve still sets the level.
 * The energy of any span is the curve's plus the change of that difference, so parts add up.
 */
#ifndef JOULES_ANALYSIS_SHARPEN_H
#define JOULES_ANALYSIS_SHARPEN_H

#include "analysis/model.h"

/* How far the attribution has come. The figures down to `held_j` are cumulative. */
struct headway {
    int64_t time_ns;
    double shift_j;     /* The attributed energy less the curve's. */
    double sharpened_s; /* Time in cells that got the model's power, and their energy. */
    double sharpened_j;
    double explained_j2; /* The part of the curve's variance that no longer applies. */
    double misfit_w2s;
    double repaid_j;
    double held_j;   /* What the curve gives held names beyond the model. */
    double target_w; /* The model's, just before. */
    bool is_read;    /* Some sample stands for this time. */
    bool at_edge;    /* A fitted name opens or closes here. */
};

struct sharpener {
    struct course course;
    const struct curve *curve;
    const struct cell *cells;
    size_t cell_count;

    const struct cell *cell; /* The one last visited, which the fields below describe; or NULL. */
    double misfit_w, earlier_misfit_w;
    bool is_near;
};

/* False if out of memory. The model and the copy must outlive it. */
bool sharpener_init(struct sharpener *sharpener, const struct model *model,
                    const struct timeline *timeline, const struct history_copy *history);
void sharpener_free(struct sharpener *sharpener);

/* Moves on to a time. Samples that saw beyond `known_ns` may have seen windows yet to be given. */
void sharpen_until(struct sharpener *sharpener, struct headway *headway, int64_t time_ns,
                   int64_t known_ns);

/* The bound of one window of that name; infinite unless it begins and ends at fitted edges. */
double sharpened_error_j(const struct model *model, int name, const struct headway *start,
                         const struct headway *end);

#endif
