#ifndef JOULES_NET_METRICS_JOULES_H
#define JOULES_NET_METRICS_JOULES_H

#include "net/figures.h"

extern const struct dialect own_dialect;

#endif
