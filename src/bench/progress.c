#include "bench/progress.h"

#include "base/duration.h"
#include "render/message.h"

#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define REDRAW_NS (100 * NS_PER_MS)
#define LOG_EVERY_NS (10 * NS_PER_S)

enum { BAR_CELLS = 20 };

void progress_start(struct progress_bar *bar, bool shown, bool own_screen)
{
    const char *terminal = getenv("TERM");
    bool live = own_screen && isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
    *bar =
        (struct progress_bar){shown, live, .due_ns = joules_now_ns() + (live ? 0 : LOG_EVERY_NS)};
}

void progress_set(struct progress_bar *bar, const struct trial_progress *progress)
{
    bar->progress = *progress;
    bar->reported_ns = joules_now_ns();
    progress_tick(bar);
}

/* A blocked write would keep a signal from restoring the power limits. */
static void print_unless_blocked(const char *bytes, size_t length)
{
    if (poll(&(struct pollfd){STDERR_FILENO, POLLOUT}, 1, 0) == 1)
        write_all(STDERR_FILENO, bytes, length);
}

static void add_words(struct text *line, const struct progress_bar *bar, int64_t now_ns)
{
    const struct trial_progress *progress = &bar->progress;
    text_printf(line, "%zu/%zu runs", progress->done, progress->total);
    if (!isnan(progress->left_s)) {
        long left_s = lround(ceil(fmax(0, progress->left_s - seconds(now_ns - bar->reported_ns))));
        text_printf(line, ", about %ld:%02ld left", left_s / 60, left_s % 60);
    }
    text_printf(line, ", %s", stage_name(progress->stage));
    if (progress->stage != STAGE_COOLING)
        text_printf(line, " #%zu", progress->subject + 1);
    else if (!isnan(progress->temperature_c))
        text_printf(line, " at %.0f C", progress->temperature_c);
}

void progress_tick(struct progress_bar *bar)
{
    int64_t now_ns = joules_now_ns();
    if (!bar->shown || bar->progress.total == 0 || now_ns < bar->due_ns)
        return;
    bar->due_ns = now_ns + (bar->live ? REDRAW_NS : LOG_EVERY_NS);

    struct text line = {0};
    text_add(&line, bar->live ? "\r\x1b[K[" : "joules: ");
    size_t hidden = line.length - 1;
    for (size_t cell = 0; bar->live && cell < BAR_CELLS; cell++)
        text_add(&line, cell < BAR_CELLS * bar->progress.done / bar->progress.total ? "#" : ".");
    text_add(&line, bar->live ? "] " : "");
    add_words(&line, bar, now_ns);
    text_add(&line, bar->live ? "" : "\n");

    /* A line that wrapped could not be drawn over. */
    struct winsize size = {0};
    size_t length = line.length;
    if (bar->live && ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 &&
        length > hidden + size.ws_col - 1)
        length = hidden + size.ws_col - 1;
    print_unless_blocked(line.bytes, length);
    bar->drawn = bar->live;
    text_free(&line);
}

void progress_clear(struct progress_bar *bar)
{
    if (bar->drawn)
        print_unless_blocked("\r\x1b[K", 4);
    bar->drawn = false;
}
