#include "analysis/normal.h"

#include <math.h>
#include <stdlib.h>

static double *line(const struct normal *normal, int number)
{
    return normal->matrix + (size_t)number * (number + 1) / 2;
}

void normal_free(struct normal *normal)
{
    free(normal->matrix);
    free(normal->moments);
    free(normal->first);
    *normal = (struct normal){0};
}

bool normal_reset(struct normal *normal, int size)
{
    normal_free(normal);
    normal->size = size;
    normal->matrix = calloc((size_t)size * (size + 1) / 2, sizeof(double));
    normal->moments = calloc(size, sizeof(double));
    normal->first = calloc(size, sizeof(int));
    for (int i = 0; normal->first && i < size; i++)
        normal->first[i] = i;
    return normal->matrix && normal->moments && normal->first;
}

void normal_add(struct normal *normal, const struct term *terms, int count, double value,
                double weight)
{
    int lowest = normal->size;
    for (int i = 0; i < count; i++)
        lowest = terms[i].unknown < lowest ? terms[i].unknown : lowest;
    for (int i = 0; i < count; i++) {
        int unknown = terms[i].unknown;
        double *entries = line(normal, unknown), factor = weight * terms[i].factor;
        normal->moments[unknown] += factor * value;
        if (lowest < normal->first[unknown])
            normal->first[unknown] = lowest;
        for (int j = 0; j < count; j++)
            if (terms[j].unknown <= unknown)
                entries[terms[j].unknown] += factor * terms[j].factor;
    }
}

void normal_add_sums(struct normal *normal, int unknown, const double *products, double moment,
                     double weight)
{
    normal->first[unknown] = 0;
    normal->moments[unknown] += weight * moment;
    for (int other = 0; other <= unknown; other++)
        line(normal, unknown)[other] += weight * products[other];
}

void normal_expect(struct normal *normal, int unknown, double value, double deviation)
{
    normal_add(normal, &(struct term){unknown, 1}, 1, value, 1 / (deviation * deviation));
}

static double dot(const double *a, const double *b, int from, int until)
{
    double sum = 0;
    for (int i = from; i < until; i++)
        sum += a[i] * b[i];
    return sum;
}

void normal_factorise(struct normal *normal)
{
    for (int i = 0; i < normal->size; i++) {
        double *own = line(normal, i);
        int first = normal->first[i];
        for (int j = first; j < i; j++) {
            const double *other = line(normal, j);
            int from = first > normal->first[j] ? first : normal->first[j];
            own[j] = (own[j] - dot(own, other, from, j)) / other[j];
        }
        /* Rounding must not leave it negative. */
        own[i] = sqrt(fmax(own[i] - dot(own, own, first, i), 1e-12 * own[i]));
    }
}

void normal_correlate(const struct normal *normal, double *values, int from)
{
    for (int i = normal->size - 1; i >= from; i--) {
        const double *own = line(normal, i);
        values[i] /= own[i];
        for (int j = normal->first[i] > from ? normal->first[i] : from; j < i; j++)
            values[j] -= own[j] * values[i];
    }
}

double normal_deviation(const struct normal *normal, int unknown)
{
    return 1 / line(normal, unknown)[unknown];
}

static void substitute(const struct normal *normal, double *values)
{
    for (int i = 0; i < normal->size; i++) {
        const double *own = line(normal, i);
        values[i] = (values[i] - dot(own, values, normal->first[i], i)) / own[i];
    }
}

void normal_solve(const struct normal *normal, double *values)
{
    substitute(normal, values);
    normal_correlate(normal, values, 0);
}

/* The factor's last lines are the problem with the other unknowns solved for, and that is small. */
void normal_solve_within(const struct normal *normal, double *values, int from, const double *least,
                         const double *most)
{
    enum { MOST_LIMITED = 8, SWEEPS = 300 };
    double found[MOST_LIMITED] = {0}, rest[MOST_LIMITED] = {0};
    int count = normal->size - from < MOST_LIMITED ? normal->size - from : MOST_LIMITED;
    substitute(normal, values);
    for (int i = 0; i < count; i++)
        rest[i] = values[from + i];
    for (int sweep = 0; sweep < SWEEPS; sweep++)
        for (int i = 0; i < count; i++) {
            const double *own = line(normal, from + i) + from;
            double best = found[i] + dot(own, rest, 0, i + 1) / dot(own, own, 0, i + 1);
            best = fmin(fmax(best, least[i]), most[i]);
            for (int j = 0; j <= i; j++)
                rest[j] -= own[j] * (best - found[i]);
            found[i] = best;
        }
    for (int i = 0; i < count; i++)
        values[from + i] -= rest[i];
    normal_correlate(normal, values, 0);
}
