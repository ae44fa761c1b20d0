/*
 * Applies the attribution to a meter's windows and devices. The ledger's lock guards all of it.
 *
 *          sealed_ns                    fitted_ns     passed_ns    horizon
 *     ---------|----------------------------|-------------|-----------|-->
 *      final     windows may still be added   each window   waiting
 *                and the fit made again       on its own
 *
 * What happens when depends only on the times of windows, never on when anyone asks.
 */
#ifndef JOULES_METER_ATTRIBUTION_H
#define JOULES_METER_ATTRIBUTION_H

#include "analysis/sharpen.h"
#include "meter/account.h"

struct attribution {
    struct account **accounts;
    size_t account_count, account_capacity;
    bool is_per_device; /* Some window was for one device, so their timelines differ. */
    struct cover blind; /* Where windows were summed, and so are on no timeline. */

    int64_t sealed_ns, fitted_ns, passed_ns;
    uint64_t count, fitted_count; /* Of settled windows, now and at the latest fit. */
    struct model *models;         /* For each device, from that fit. */
    struct headway *headway;      /* Likewise, at `passed_ns`. */
    bool has_sharpened;
};

bool attribution_start(joules_meter *meter);
void attribution_free(joules_meter *meter);

/* ---- attribution.c: single windows ---- */

/* What sharpening a stretch of time needs on each device. Free it with pass_free(). */
struct pass;

/* NULL if no device has a model. */
struct pass *pass_new(joules_meter *meter, struct stretch stretch);
void pass_free(joules_meter *meter, struct pass *pass);

/* Moves each device's headway on to one of a window's edges. */
void pass_until(joules_meter *meter, struct pass *pass, struct headway *headway,
                const joules_window *window, int64_t time_ns);

/* The windows of a stretch of time, settled or not. Check `failed`. */
struct timeline attribution_timeline(joules_meter *meter, size_t device, struct stretch stretch);
bool attribution_excerpt(joules_meter *meter, size_t device, struct stretch stretch,
                         struct excerpt *excerpt);

/* ---- refit.c: whole stretches ---- */

/* Whether enough has changed for a new fit, were this window to settle. */
bool refit_is_due(const struct attribution *attribution, const joules_window *window);

/* Fits all the time that is not sealed, up to then. */
void refit(joules_meter *meter, int64_t end_ns);

/* Makes final the time that the history is letting go of, and forgets its windows. */
void seal(joules_meter *meter, int64_t horizon_ns);

#endif
