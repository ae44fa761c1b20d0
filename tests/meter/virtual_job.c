/*
 * A measured job on a virtual clock: its record, its metrics and the steps in its output.
 * virtual_job.py drives it.
 *
 *     virtual_job [OPTION VALUE]...
 *
 * A request is "VERB NUMBER TEXT". Its answer is a line with the time, the GPUs' true energy and
 * the count of calls to their driver, followed by whatever the request gave. Both end with a NUL.
 */
#include "base/duration.h"
#include "net/metrics.h"
#include "nvsim.h"
#include "steps/accounting.h"
#include "virtual_meter.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static joules_config *config;
static joules_meter *meter;
static struct metrics *metrics;
static struct step_accounting *steps;
static struct text answer;

/* Some back ends and their doubles ask the system for the time, so this replaces libc's. */
static int virtual_gettime(clockid_t id, struct timespec *time)
{
    if (id != CLOCK_MONOTONIC)
        return (int)syscall(SYS_clock_gettime, id, time);
    int64_t now_ns = virtual_clock.now_ns();
    *time = (struct timespec){now_ns / NS_PER_S, now_ns % NS_PER_S};
    return 0;
}

extern __typeof__(virtual_gettime) clock_gettime __attribute__((alias("virtual_gettime")));

static void show_figure(void *context, const struct step_marker *marker, const char *suffix)
{
    text_printf(context, "step %" PRId64 "%s\n", marker->number, suffix);
}

static void open_job(void)
{
    meter = virtual_open(config);
    metrics = metrics_new(meter, &(struct metrics_settings){.has_steps = true});
    steps = accounting_new(NULL);
    if (!metrics || !steps)
        abort();
    struct step_display display = {show_figure, &answer, true, "flush it", &answer};
    accounting_start(steps, meter, display, (struct step_listener){0});
}

static void pass_time(int64_t end_ns)
{
    while (meter && virtual_clock.now_ns() < end_ns)
        virtual_run(meter, min_ns(accounting_update(steps), end_ns));
    virtual_pass(end_ns);
}

static void stop_job(void)
{
    accounting_finish(steps);
    joules_meter_stop(meter);
    metrics_finish(metrics);
    accounting_report(steps, &answer);
}

static void obey(const char *verb, int64_t number, const char *text)
{
    if (strcmp(verb, "open") == 0)
        open_job();
    else if (strcmp(verb, "wait") == 0)
        pass_time(virtual_clock.now_ns() + number);
    else if (strcmp(verb, "power") == 0)
        nvsim_set_power((int)number, strtod(text, NULL));
    else if (strcmp(verb, "fault") == 0)
        nvsim_fault((int)number, text);
    else if (strcmp(verb, "print") == 0)
        accounting_feed(steps, STEP_STDOUT, text, strlen(text), virtual_clock.now_ns());
    else if (strcmp(verb, "scrape") == 0)
        metrics_page(metrics, &answer);
    else if (strcmp(verb, "stop") == 0)
        stop_job();
    else
        abort();
}

static void send_answer(void)
{
    int64_t now_ns = virtual_clock.now_ns();
    bool has_gpus = nvsim_gpu_count() > 0;
    printf("%" PRId64 " %.17g %" PRIu64 "\n%s%c", now_ns,
           has_gpus ? nvsim_true_energy_j(-1, now_ns) : 0, has_gpus ? nvsim_calls(-1, "all") : 0,
           text_string(&answer), '\0');
    fflush(stdout);
    text_clear(&answer);
}

static int64_t never_act(int64_t now_ns)
{
    (void)now_ns;
    return NEVER;
}

int main(int argc, char **argv)
{
    if (joules_config_new(&config) != 0)
        abort();
    for (int i = 1; i + 1 < argc; i += 2)
        if (joules_config_set(config, argv[i], argv[i + 1]) != 0)
            abort();
    static const struct world world = {never_act, .mean_delay_ns = 100 * NS_PER_US};
    virtual_begin(&world);

    char *request = NULL;
    size_t size = 0;
    while (getdelim(&request, &size, '\0', stdin) > 0) {
        char *rest = request, *verb = strsep(&rest, " "), *number = strsep(&rest, " ");
        obey(verb, strtoll(number, NULL, 10), rest);
        send_answer();
    }

    free(request);
    if (metrics)
        metrics_release(metrics);
    accounting_free(steps);
    joules_meter_close(meter);
    joules_config_free(config);
    text_free(&answer);
    return 0;
}
