#include "monitor/monitor.h"

#include "base/duration.h"
#include "monitor/dashboard.h"
#include "process/job.h"
#include "render/message.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define LEAST_WINDOW_NS (10 * NS_PER_MS)
/* The sampler reads a GPU's buffer this often, unless a shorter window asks it to hurry. */
#define UNHURRIED_NS (500 * NS_PER_MS)
#define SETTLING_POLL_NS (50 * NS_PER_MS)
/* The first round of telemetry is drawn this soon, so that a long window does not start blank. */
#define FIRST_TELEMETRY_NS (100 * NS_PER_MS)

struct monitor {
    struct monitor_options options;
    struct job *job;
    struct view view;
    int64_t telemetry_due_ns, end_ns;
    bool may_draw;
    bool on_screen;
    struct screen screen;
    struct text line;
    int write_error;
    bool quit;
};

static void print(struct monitor *monitor, const struct text *text)
{
    if (!monitor->write_error && !job_write(monitor->job, STDOUT_FILENO, text))
        monitor->write_error = errno;
}

static void print_view(struct monitor *monitor, view_layout *add)
{
    text_clear(&monitor->line);
    if (add)
        add(&monitor->line, &monitor->view);
    print(monitor, &monitor->line);
}

static void draw(struct monitor *monitor)
{
    dashboard_draw(&monitor->screen, &monitor->view);
    print(monitor, &monitor->screen.frame);
}

static void set_screen(struct monitor *monitor, bool entered)
{
    if (entered == monitor->on_screen)
        return;
    monitor->on_screen = entered;
    (entered ? screen_enter : screen_leave)(&monitor->screen);
    print(monitor, &monitor->screen.frame);
    if (entered)
        draw(monitor);
}

/* Returns whether any window was finished. */
static bool take_windows(struct monitor *monitor)
{
    struct view *view = &monitor->view;
    uint64_t before = view->window_count;
    int64_t settled_ns = joules_meter_settled_ns(view->meter);
    while (!monitor->write_error && view_next_end_ns(view) <= settled_ns &&
           (!monitor->options.count || view->window_count < monitor->options.count)) {
        view_advance(view);
        if (!monitor->on_screen)
            print_view(monitor, monitor->options.style->add_window);
    }
    return view->window_count > before;
}

static void read_keys(struct monitor *monitor)
{
    char keys[64];
    if (poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 0) != 1)
        return;
    ssize_t count = read(STDIN_FILENO, keys, sizeof keys);
    monitor->quit =
        count <= 0 || memchr(keys, 'q', (size_t)count) || memchr(keys, 'Q', (size_t)count);
}

/* When to look for the next window. */
static int64_t next_window_ns(const struct view *view)
{
    int64_t now_ns = joules_now_ns(), due_ns = view_next_end_ns(view);
    if (due_ns > now_ns)
        return due_ns;
    if (view->window_ns < UNHURRIED_NS)
        joules_meter_wait(view->meter, due_ns, 0);
    return now_ns + min_ns(SETTLING_POLL_NS, view->window_ns / 4);
}

static void take_turn(void *context, struct job_turn *turn)
{
    struct monitor *monitor = context;
    if (!turn->goes_on)
        return;
    set_screen(monitor, monitor->may_draw && screen_is_ours());
    if (monitor->screen.has_keys)
        read_keys(monitor);
    bool changed = take_windows(monitor) || turn->resized;
    if (joules_now_ns() >= monitor->telemetry_due_ns) {
        monitor->telemetry_due_ns = INT64_MAX;
        view_read_telemetry(&monitor->view);
        changed = true;
    }
    if (monitor->on_screen && changed)
        draw(monitor);

    turn->goes_on = !monitor->quit && !monitor->write_error && !job_must_end(monitor->job) &&
                    joules_now_ns() < monitor->end_ns;
    turn->holds_messages = monitor->on_screen;
    turn->fds[0] = monitor->screen.has_keys ? STDIN_FILENO : -1;
    turn->next_ns =
        min_ns(next_window_ns(&monitor->view), min_ns(monitor->telemetry_due_ns, monitor->end_ns));
}

static void leave_screen(void *context)
{
    set_screen(context, false);
}

static int watch(struct monitor *monitor)
{
    struct job *job = monitor->job;
    const struct view *view = &monitor->view;
    const struct monitor_options *options = &monitor->options;
    monitor->telemetry_due_ns = monitor->may_draw ? view->start_ns + FIRST_TELEMETRY_NS : INT64_MAX;
    monitor->end_ns = options->count
                          ? after_periods_ns(view->start_ns, options->count, view->window_ns)
                          : INT64_MAX;
    if (!monitor->may_draw && !job_is_quiet(job) && view->gauge_count == 0)
        message_add(job_messages(job), "no energy sensor can be read; 'joules doctor' says why");
    job_print_messages(job);
    print_view(monitor, options->style->add_opening);
    job_run(job, &(struct job_hooks){take_turn, leave_screen}, monitor);
    bool had_screen = monitor->on_screen;
    leave_screen(monitor);
    job_stop(job);
    if (!had_screen)
        take_windows(monitor);
    print_view(monitor, options->style->add_closing);
    bool failed = monitor->write_error && monitor->write_error != EPIPE && !job_must_end(job);
    if (failed)
        message_add(job_messages(job), "cannot write to standard output: %s",
                    strerror(monitor->write_error));
    return job_finish(job, (struct job_ending){.failed = failed});
}

int monitor_run(struct arguments *arguments, const struct monitor_options *options)
{
    static const struct monitor_style rows = {.add_window = view_add_row},
                                      json = {.add_window = view_add_json};
    char window[32];
    snprintf(window, sizeof window, "%.3fus", (double)options->window_ns / NS_PER_US);
    if (options->window_ns < LEAST_WINDOW_NS ||
        joules_config_set(arguments->config, "interval", window) != 0) {
        say("--window must be from 10ms to 24h");
        return STATUS_USAGE;
    }
    struct monitor monitor = {*options, .may_draw = !options->style && !options->json &&
                                                    screen_is_possible()};
    if (!options->style)
        monitor.options.style = options->json ? &json : &rows;
    joules_config_set(arguments->config, "telemetry",
                      options->json      ? "all"
                      : options->style   ? "load,throttle"
                      : monitor.may_draw ? "load,throttle,limit,processes"
                                         : "load,throttle,processes");
    if (!job_init(&monitor.job, arguments, 0) || !job_open(monitor.job, NULL))
        return job_give_up(monitor.job);
    bool ready = view_init(&monitor.view, job_meter(monitor.job), options->window_ns);
    if (!ready)
        say("%s", joules_strerror(JOULES_ENOMEM));
    int status = ready ? watch(&monitor) : job_give_up(monitor.job);
    view_free(&monitor.view);
    text_free(&monitor.line);
    text_free(&monitor.screen.frame);
    return status;
}
