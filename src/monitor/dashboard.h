#ifndef JOULES_MONITOR_DASHBOARD_H
#define JOULES_MONITOR_DASHBOARD_H

#include "monitor/screen.h"
#include "monitor/view.h"

/* Lays the view out as the screen's next frame. */
void dashboard_draw(struct screen *screen, const struct view *view);

#endif
