/*
 * A full-screen display in plain ANSI. A frame overwrites the last in one write, line by line, so
 * nothing flickers. Text that does not fit is cut.
 */
#ifndef JOULES_MONITOR_SCREEN_H
#define JOULES_MONITOR_SCREEN_H

#include "base/text.h"

#include <termios.h>

enum ink { INK_PLAIN, INK_BOLD, INK_DIM, INK_GREEN, INK_YELLOW, INK_RED, INK_CYAN };

struct screen {
    bool colour;
    bool utf8;
    bool has_keys; /* Standard input is a terminal, with `modes` to restore. */
    struct termios modes;

    int rows, columns;
    int row, column;
    enum ink ink;
    struct text frame; /* What is to be written to standard output next. */
};

/* Whether standard output is a terminal that can be drawn on. */
bool screen_is_possible(void);

/* False in the background, where taking the terminal over would stop us. */
bool screen_is_ours(void);

/* Each of these starts `frame` afresh. */
void screen_enter(struct screen *screen);
void screen_leave(struct screen *screen);
void screen_begin(struct screen *screen);

/* Adds text, in which control characters, and whatever the locale cannot show, are escaped. */
__attribute__((format(printf, 3, 4))) void screen_put(struct screen *screen, enum ink ink,
                                                      const char *format, ...);

/* Adds one cell, filled to `part` from below or from the left; NaN leaves it blank. */
void screen_put_level(struct screen *screen, enum ink ink, double part);
void screen_put_bar(struct screen *screen, enum ink ink, double part, int width);

void screen_pad(struct screen *screen, int column);
void screen_end_line(struct screen *screen);
void screen_end(struct screen *screen);

#endif
