/*
 * Ranks on one node divide its devices, so that each is read by one process however many see it.
 *
 * A claim is a lock on one byte of a file that stays empty, so it ends with its process, however
 * that dies. The node's first rank claims first. A rank that was refused a device stands by, and if
 * the holder ends before it does, measures that device in a further session of its own record.
 * Whatever goes wrong here, a device is measured twice rather than never: merging counts it once.
 */
#ifndef JOULES_LAUNCH_CLAIMS_H
#define JOULES_LAUNCH_CLAIMS_H

#include "joules.h"
#include "record/identity.h"

struct claims;

/*
 * Makes the meter that `config` opens next claim its devices. If `measures_all`, or in the node's
 * first rank, it also measures those that it is refused. NULL, which every call accepts, if there
 * is nobody to divide them with.
 */
struct claims *claims_new(const struct identity *identity, joules_config *config,
                          bool measures_all);

/* Once that meter is open. `config` must outlive the claims. */
void claims_start(struct claims *claims, joules_meter *meter);

/* Gives the devices up. If `patient`, waits a moment for a rank that goes on to take them over. */
void claims_hand_over(struct claims *claims, bool patient);

/* Ends the sessions of the devices that were taken over. */
void claims_free(struct claims *claims);

#endif
