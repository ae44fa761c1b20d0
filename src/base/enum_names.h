/* The words for the kinds of device and the reasons for throttling. */
#ifndef JOULES_BASE_ENUM_NAMES_H
#define JOULES_BASE_ENUM_NAMES_H

#include "joules.h"

/* NULL past the last kind. */
const char *kind_name(joules_kind kind);

/* NULL unless it is exactly one reason. */
const char *throttle_name(unsigned reason);

#endif
