/* A run's carbon and cost: working them out, and writing them as text and JSON. */
#ifndef JOULES_CARBON_FOOTPRINT_H
#define JOULES_CARBON_FOOTPRINT_H

#include "carbon/rates.h"
#include "joules.h"

/* The basis of a merged figure, whose source then gives each part's year and basis. */
#define MIXED_BASIS "mixed"

/* A run's energy, weighted by the intensity at the time of its use. It takes constant memory. */
struct exposure {
    int64_t start_ns, end_ns;  /* On the wall clock. */
    double energy_j;           /* Up to `end_ns`. */
    double by_energy, by_time; /* The table's integrals over joules and over seconds. */
    bool uncovered;
    int64_t uncovered_ns; /* The first time for which the table has no figure. */
};

struct exposure exposure_begin(int64_t start_wall_ns);

/*
 * Goes on to a later time, by which the run has used `energy_j` in all (NaN if unknown), at an even
 * power since the last call. Only a table needs more than one call.
 */
void exposure_add(struct exposure *exposure, const struct rates *rates, int64_t wall_ns,
                  double energy_j);

/* What a run used. */
struct consumption {
    double energy_j;           /* NaN if nothing was measured. */
    double estimated_energy_j; /* Used only then. */
    double duration_s;
    size_t gpu_count;
};

/*
 * The texts of the result point into `rates`. For a table, `exposure` must have reached the run's
 * end. If the table does not cover it, there is no carbon figure, and `why` gets the cause.
 */
joules_footprint footprint_of(const struct rates *rates, const struct consumption *used,
                              const struct exposure *exposure, struct text *why);

/* The rates alone, with no figures. */
joules_footprint footprint_of_rates(const struct rates *rates);

/* Adds another node's or run's. A figure that either lacks is then absent, and so is a rate on
 * which they differ. */
void footprint_merge(joules_footprint *sum, const joules_footprint *part);

/* ---- footprint_text.c ---- */

/* Whether any rate was given. */
bool footprint_is_wanted(const joules_footprint *footprint);

/* Such as "0.012", "$0.012" or "0.012EUR", with two significant digits at least. */
void footprint_add_money(struct text *out, double amount, const char *currency);

/* The same, to four digits. */
void footprint_add_price(struct text *out, double price, const char *currency);

/* The intensity's source, year and basis. */
void footprint_add_origin(struct text *out, const joules_footprint *footprint);

/* " co2e:33.4g electricity_cost:$0.012 rental_cost:$0.62", of those that exist. */
void footprint_add_fields(struct text *out, const joules_footprint *footprint);

/*
 * One sentence, with no full stop, that must go with the figures: the rates, their source, year and
 * basis, and that only the devices of `scope` are covered. Nothing if there is no such figure. It
 * may hold a file's name, so it needs escaping.
 */
void footprint_add_note(struct text *out, const joules_footprint *footprint, const char *scope);

/* The member "rates" of an open JSON object; null if none was given. */
void footprint_add_rates_json(struct text *out, const joules_footprint *footprint);

/* The members co2e_g, electricity_cost, rental_cost, footprint_note and rates, and any estimates.
 */
void footprint_add_json(struct text *out, const joules_footprint *footprint, const char *scope);

#endif
