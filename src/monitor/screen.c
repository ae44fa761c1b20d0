#include "monitor/screen.h"

#include <langinfo.h>
#include <locale.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

static const char *const inks[] = {"0", "0;1", "0;2", "0;32", "0;33", "0;1;31", "0;36"};

bool screen_is_possible(void)
{
    const char *term = getenv("TERM");
    return isatty(STDOUT_FILENO) && term && *term && strcmp(term, "dumb") != 0;
}

bool screen_is_ours(void)
{
    pid_t foreground = tcgetpgrp(STDOUT_FILENO);
    return foreground < 0 || foreground == getpgrp();
}

void screen_enter(struct screen *screen)
{
    const char *no_colour = getenv("NO_COLOR");
    screen->colour = !no_colour || !*no_colour;
    locale_t locale = newlocale(LC_CTYPE_MASK, "", (locale_t)0);
    screen->utf8 = locale && strcmp(nl_langinfo_l(CODESET, locale), "UTF-8") == 0;
    if (locale)
        freelocale(locale);

    screen->has_keys = tcgetattr(STDIN_FILENO, &screen->modes) == 0;
    if (screen->has_keys) {
        struct termios modes = screen->modes;
        modes.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
        modes.c_cc[VMIN] = 1;
        modes.c_cc[VTIME] = 0;
        tcsetattr(STDIN_FILENO, TCSANOW, &modes);
    }
    /* The alternate screen, no cursor, and no wrapping, which wide characters could cause. */
    text_clear(&screen->frame);
    text_add(&screen->frame, "\x1b[?1049h\x1b[?25l\x1b[?7l");
}

void screen_leave(struct screen *screen)
{
    if (screen->has_keys)
        tcsetattr(STDIN_FILENO, TCSANOW, &screen->modes);
    screen->has_keys = false;
    text_clear(&screen->frame);
    text_add(&screen->frame, "\x1b[?7h\x1b[?25h\x1b[?1049l");
}

void screen_begin(struct screen *screen)
{
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    screen->rows = size.ws_row ? size.ws_row : 24;
    /* Erasing the rest of a line would take a character in the last column with it. */
    screen->columns = (size.ws_col ? size.ws_col : 80) - 1;
    screen->row = screen->column = 0;
    text_clear(&screen->frame);
    text_add(&screen->frame, "\x1b[H");
}

static void put_cell(struct screen *screen, const char *bytes, size_t length)
{
    if (screen->row < screen->rows && screen->column < screen->columns)
        text_add_bytes(&screen->frame, bytes, length);
    screen->column++;
}

static void set_ink(struct screen *screen, enum ink ink)
{
    if (screen->colour && ink != screen->ink)
        text_printf(&screen->frame, "\x1b[%sm", inks[ink]);
    screen->ink = ink;
}

void screen_put(struct screen *screen, enum ink ink, const char *format, ...)
{
    char raw[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    struct text safe = {0};
    text_add_printable(&safe, raw);

    set_ink(screen, ink);
    for (const char *at = text_string(&safe); *at; at += utf8_length(at)) {
        bool shown = screen->utf8 || utf8_length(at) == 1;
        put_cell(screen, shown ? at : "?", shown ? utf8_length(at) : 1);
    }
    text_free(&safe);
}

void screen_put_level(struct screen *screen, enum ink ink, double part)
{
    static const char *const blocks[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static const char *const marks[] = {"_", ".", ".", ":", ":", "=", "#", "#"};
    if (!(part > 0)) {
        put_cell(screen, " ", 1);
        return;
    }
    long level = lround(fmax(0, fmin(part, 1) * 8 - 1));
    const char *cell = screen->utf8 ? blocks[level] : marks[level];
    set_ink(screen, ink);
    put_cell(screen, cell, strlen(cell));
}

void screen_put_bar(struct screen *screen, enum ink ink, double part, int width)
{
    for (int i = 0; i < width; i++) {
        if (isnan(part))
            put_cell(screen, " ", 1);
        else if (i + 0.5 <= part * width)
            screen_put(screen, ink, screen->utf8 ? "■" : "#");
        else
            screen_put(screen, INK_DIM, screen->utf8 ? "·" : "-");
    }
}

void screen_pad(struct screen *screen, int column)
{
    while (screen->column < column)
        put_cell(screen, " ", 1);
}

void screen_end_line(struct screen *screen)
{
    if (screen->row < screen->rows)
        text_add(&screen->frame, screen->row + 1 < screen->rows ? "\x1b[K\r\n" : "\x1b[K");
    screen->row++;
    screen->column = 0;
}

void screen_end(struct screen *screen)
{
    set_ink(screen, INK_PLAIN);
    text_add(&screen->frame, "\x1b[J");
}
