/*
 * The normal equations of a least-squares fit with sparse rows. Work on each line of the matrix
 * starts at its first entry, so if unknowns that occur together are numbered together, the time
 * grows with their number and not with its cube.
 */
#ifndef JOULES_ANALYSIS_NORMAL_H
#define JOULES_ANALYSIS_NORMAL_H

#include <stdbool.h>

struct normal {
    int size;
    double *matrix; /* The lower triangle, line by line; then its Cholesky factor. */
    double *moments;
    int *first; /* The column of each line's first entry. */
};

struct term {
    int unknown;
    double factor;
};

/* `normal` is zeroed or has been used. False if out of memory. */
bool normal_reset(struct normal *normal, int size);
void normal_free(struct normal *normal);

/* The terms, of different unknowns, add up to `value`. `weight` is one over its variance. */
void normal_add(struct normal *normal, const struct term *terms, int count, double value,
                double weight);

/* Many rows at once: the sums of one unknown's factor times each factor, and times the value. */
void normal_add_sums(struct normal *normal, int unknown, const double *products, double moment,
                     double weight);

/* An unknown is expected to be this near to that value. */
void normal_expect(struct normal *normal, int unknown, double value, double deviation);

void normal_factorise(struct normal *normal);

/* Once factorised: multiplies `values` by the matrix's inverse. */
void normal_solve(const struct normal *normal, double *values);

/* Likewise, but gives the best solution that has the unknowns from `from` on within limits. */
void normal_solve_within(const struct normal *normal, double *values, int from, const double *least,
                         const double *most);

/*
 * Once factorised: turns independent errors of variance 1 into errors such as the solution has, for
 * the unknowns from that one on.
 */
void normal_correlate(const struct normal *normal, double *values, int from);

/* Once factorised: the standard deviation of an unknown, were those after it known. */
double normal_deviation(const struct normal *normal, int unknown);

#endif
