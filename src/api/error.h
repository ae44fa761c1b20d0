#ifndef JOULES_API_ERROR_H
#define JOULES_API_ERROR_H

#include "base/text.h"

/* Keeps `why` for joules_last_error() if `error` is one, frees it, and returns `error`. */
int keep_error(int error, struct text *why);

#endif
