#include "cli/monitor.h"

#include "base/duration.h"
#include "cli/commands.h"
#include "monitor/dashboard.h"
#include "process/job.h"
#include "render/message.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define LEAST_WINDOW_NS (10 * NS_PER_MS)
/* Left alone, the sampler reads a GPU's buffer this often. Shorter windows have to hurry it. */
#define UNHURRIED_NS (500 * NS_PER_MS)
#define SETTLING_POLL_NS (50 * NS_PER_MS)
/* The first round of telemetry is drawn this soon, so that a long window does not start blank. */
#define FIRST_LOOK_NS (100 * NS_PER_MS)

static struct {
    int64_t window_ns;
    uint64_t count;
    bool json;
} options = {.window_ns = NS_PER_S};

static const struct usage usage = {
    .command = "monitor",
    .about = "Shows each device's power, energy and state, until q or Ctrl-C.\n"
             "Into a pipe it prints a row for each window.",
    .examples = "joules monitor\n"
                "joules monitor --gpus 0,1 --json",
    .options =
        (const struct cli_option[]){
            {'w', "window", "TIME", "the span that each figure covers, such as 250ms (default 1s)",
             .duration_ns = &options.window_ns},
            {'i', "interval", "TIME", NULL, .duration_ns = &options.window_ns},
            {'n', "count", "N", "quit after N windows", .count = &options.count},
            {0, "json", NULL, "print a JSON object for each window", .flag = &options.json},
            {0},
        },
    .shared = SHARED_ALL & ~SHARED_INTERVAL,
    .defaults =
        (const char *const[]){"history", "10s", "all_devices", "on", "readings", "off", NULL},
};

struct monitor {
    struct job job;
    struct view view;
    const struct monitor_style *style; /* NULL for our own. */
    bool may_draw;
    bool on_screen;
    struct screen screen;
    struct text line;
    int write_error;
    bool quit;
};

static void print(struct monitor *monitor, const struct text *text)
{
    if (!monitor->write_error && !job_write(&monitor->job, STDOUT_FILENO, text))
        monitor->write_error = errno;
}

static void print_view(struct monitor *monitor, view_layout *add)
{
    text_clear(&monitor->line);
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
    while (view_next_end_ns(view) <= settled_ns &&
           (!options.count || view->window_count < options.count)) {
        view_advance(view);
        if (monitor->on_screen)
            continue;
        print_view(monitor, monitor->style ? monitor->style->add_window
                            : options.json ? view_add_json
                                           : view_add_row);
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

static void watch(struct monitor *monitor)
{
    struct job *job = &monitor->job;
    struct view *view = &monitor->view;
    int64_t look_ns = monitor->may_draw ? view->start_ns + FIRST_LOOK_NS : INT64_MAX;
    int64_t end_ns = options.count
                         ? after_periods_ns(view->start_ns, options.count, view->window_ns)
                         : INT64_MAX;
    while (!monitor->quit && !monitor->write_error && !job_must_end(job) &&
           joules_now_ns() < end_ns) {
        set_screen(monitor, monitor->may_draw && screen_is_ours());
        int64_t now_ns = joules_now_ns(), due_ns = view_next_end_ns(view);
        if (due_ns <= now_ns && view->window_ns < UNHURRIED_NS)
            joules_meter_wait(view->meter, due_ns, 0);
        if (due_ns <= now_ns)
            due_ns = now_ns + min_ns(SETTLING_POLL_NS, view->window_ns / 4);
        bool has_keys = monitor->screen.has_keys;
        job_wait_until(job, has_keys ? STDIN_FILENO : -1, min_ns(min_ns(due_ns, look_ns), end_ns));
        if (has_keys)
            read_keys(monitor);
        if (job_should_suspend(job)) {
            set_screen(monitor, false);
            job_suspend(job);
            continue;
        }

        bool changed = take_windows(monitor) || job->resized;
        job->resized = false;
        if (joules_now_ns() >= look_ns) {
            look_ns = INT64_MAX;
            view_read_telemetry(view);
            changed = true;
        }
        if (!monitor->on_screen)
            job_print_messages(job);
        else if (changed)
            draw(monitor);
    }
}

int monitor_run(struct arguments *arguments, int64_t window_ns, const struct monitor_style *style)
{
    char window[32];
    snprintf(window, sizeof window, "%.3fus", (double)window_ns / NS_PER_US);
    if (window_ns < LEAST_WINDOW_NS ||
        joules_config_set(arguments->config, "interval", window) != 0)
        return usage_error(&usage, "--window must be from 10ms to 24h");
    struct monitor monitor = {.style = style,
                              .may_draw = !style && !options.json && screen_is_possible()};
    struct job *job = &monitor.job;
    joules_config_set(arguments->config, "telemetry",
                      options.json       ? "all"
                      : monitor.may_draw ? "load,throttle,limit,processes"
                                         : "load,throttle");
    if (!job_init(job, arguments) || !job_open(job, NULL)) {
        job_cancel(job);
        return STATUS_FAILED;
    }
    if (!view_init(&monitor.view, job->meter, window_ns)) {
        say("%s", joules_strerror(JOULES_ENOMEM));
        view_free(&monitor.view);
        job_cancel(job);
        return STATUS_FAILED;
    }
    if (!monitor.may_draw && !arguments->quiet && monitor.view.gauge_count == 0)
        message_add(&job->messages, "no energy sensor can be read; 'joules doctor' says why");

    job_start(job);
    if (style)
        print_view(&monitor, style->add_opening);
    watch(&monitor);
    bool had_screen = monitor.on_screen;
    set_screen(&monitor, false);
    job_stop(job);
    if (!had_screen)
        take_windows(&monitor);
    if (style)
        print_view(&monitor, style->add_closing);
    if (monitor.write_error && monitor.write_error != EPIPE && !job_must_end(job)) {
        message_add(&job->messages, "cannot write to standard output: %s",
                    strerror(monitor.write_error));
        job->child.status = STATUS_FAILED;
    }
    job_exit(job, "");
}

static int run_monitor(struct arguments *arguments)
{
    return monitor_run(arguments, options.window_ns, NULL);
}

int command_monitor(int argc, char **argv)
{
    return options_run(&usage, argc, argv, run_monitor);
}
