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
#include "meter/state.h"

bool attribution_start(joules_meter *meter);
void attribution_free(joules_meter *meter);

/* What sharpening a range of time needs on each device. Free it with pass_free(). */
struct pass;

/* NULL if no device has a model. */
struct pass *pass_new(joules_meter *meter, struct time_range range);
void pass_free(joules_meter *meter, struct pass *pass);

/* Moves each device's headway on to one of a window's edges. */
void pass_until(joules_meter *meter, struct pass *pass, struct headway *headway,
                const joules_window *window, int64_t time_ns);

/* The windows of a range of time, settled or not. Check `failed`. */
struct timeline attribution_timeline(joules_meter *meter, size_t device, struct time_range range);
bool attribution_history(joules_meter *meter, size_t device, struct time_range range,
                         struct history_copy *history);

#endif
