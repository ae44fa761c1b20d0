/* An R450 driver: only the entry points that both drivers have. */
#include "call.h"

const struct driver driver = {"450.248.02", "11.450.248.02", 11000, .scoped_power = false};
