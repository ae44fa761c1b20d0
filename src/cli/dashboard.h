#ifndef JOULES_CLI_DASHBOARD_H
#define JOULES_CLI_DASHBOARD_H

#include "cli/screen.h"
#include "cli/view.h"

/* Lays the view out as the screen's next frame. */
void dashboard_draw(struct screen *screen, const struct view *view);

#endif
