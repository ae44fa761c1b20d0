/* What the command and the Python package need of a meter beyond joules.h. */
#ifndef JOULES_API_SESSION_H
#define JOULES_API_SESSION_H

#include "base/os.h"
#include "joules.h"

/* The meter's own clock. Unlike joules_now_ns(), these follow a test's virtual clock. */
int64_t session_now_ns(const joules_meter *meter);
int64_t session_wall_ns(const joules_meter *meter, int64_t time_ns);

/* As wakeup_wait(), on that clock. */
void session_wait(joules_meter *meter, struct wakeup *wakeup, unsigned seen, int64_t deadline_ns);

#endif
