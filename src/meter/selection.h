/* Decides which tracks become devices, and which of those make up the total. */
#ifndef JOULES_METER_SELECTION_H
#define JOULES_METER_SELECTION_H

#include "meter/state.h"

int select_devices(joules_meter *meter, const struct meter_settings *settings, struct text *why);

#endif
