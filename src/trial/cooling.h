/*
 * Tells when a device has cooled down. Sensors give whole degrees and the fall is exponential, so
 * seeing it end takes long. That is done once: the temperature at which it ended is remembered, and
 * later cooldowns end on coming within a degree of it.
 */
#ifndef JOULES_TRIAL_COOLING_H
#define JOULES_TRIAL_COOLING_H

#include <stdbool.h>
#include <stdint.h>

/* A zeroed struct has had no reading yet. */
struct cooling {
    bool has_rest;
    bool rest_proven; /* Otherwise it is only where the device was first found. */
    double rest_c;

    bool waiting;
    double lowest_c;
    int64_t lowest_ns; /* When it was reached. */
    int64_t fall_ns;   /* How long that took from the reading above it. */
};

/*
 * Takes a reading of a device at rest, or NaN for none. Once true, the next begins a new cooldown.
 */
bool cooling_has_settled(struct cooling *cooling, double temperature_c, int64_t now_ns);

/* Ends a cooldown that has taken too long; later ones aim at what it reached. */
void cooling_give_up(struct cooling *cooling);

#endif
