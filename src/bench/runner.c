/*
 * Runs the commands for the trials. Nothing that could block is printed while a limit is changed.
 */
#include "base/duration.h"
#include "base/secrets.h"
#include "base/status.h"
#include "bench/devices.h"
#include "bench/interrupts.h"
#include "bench/progress.h"
#include "bench/shell.h"
#include "render/message.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#define TICK_NS (100 * NS_PER_MS)
/* How long a command gets to end after a signal. */
#define GRACE_NS (3 * NS_PER_S)

struct runner {
    struct bench *bench;
    struct bench_devices *devices;
    struct progress_bar bar;
    struct shell shell;
    double limit_w;
    joules_window *window;
    double time_s;
    bool suspended;      /* During this run, which therefore does not count. */
    struct text failure; /* Why the trials have stopped. */
};

static int set_limit(struct runner *runner, double limit_w)
{
    runner->limit_w = limit_w;
    if (devices_set_limit(runner->devices, limit_w) == 0)
        return 0;
    message_add(&runner->failure, "%s", joules_last_error());
    return STATUS_FAILED;
}

/* Others may use the GPU meanwhile, and joules may be killed without ever being continued. */
static int suspend(struct runner *runner)
{
    child_signal(&runner->shell.child, SIGSTOP);
    devices_restore_limits(runner->devices);
    progress_clear(&runner->bar);
    signals_suspend();
    runner->suspended = true;
    interrupts_wait(-1, 0); /* `kill %1` sends a TERM before it continues us. */
    int status = interrupts_signal() ? 0 : set_limit(runner, runner->limit_w);
    child_signal(&runner->shell.child, SIGCONT);
    return status;
}

/* Waits a little, and deals with signals. */
static int wait_a_little(struct runner *runner, int fd, int64_t timeout_ns)
{
    progress_tick(&runner->bar);
    bool wants_suspension = interrupts_wait(fd, joules_now_ns() + min_ns(timeout_ns, TICK_NS));
    int status = wants_suspension ? suspend(runner) : 0;
    return interrupts_signal() ? STATUS_SIGNALLED + interrupts_signal() : status;
}

static int explain_failure(struct runner *runner, const char *command, bool can_ignore)
{
    const struct shell *shell = &runner->shell;
    struct text *out = &runner->failure;
    if (shell->wanted_terminal) {
        message_add(out, "'%s' wanted the terminal, but commands here run unattended", command);
        return STATUS_FAILED;
    }
    message_add(out, "'%s' failed with status %d%s%s", command, shell->child.status,
                can_ignore ? " (--ignore-failure goes on regardless)" : "",
                shell->tail_length == 0 ? ""
                : shell->cut            ? ". Its output ended:"
                                        : ". Its output was:");
    text_add_bytes(out, shell->tail, shell->tail_length);
    if (shell->tail_length > 0 && shell->tail[shell->tail_length - 1] != '\n')
        text_add(out, "\n");
    bool never_ran =
        shell->child.status == STATUS_NOT_EXECUTABLE || shell->child.status == STATUS_NOT_FOUND;
    if (never_ran && !strchr(command, ' '))
        message_add(out, "quote each command with its arguments, as in 'python train.py'");
    return shell->child.status;
}

/* Forking takes time that is ours and not the command's, so it comes before the run's start. */
static int fork_shell(struct runner *runner, const struct text *command)
{
    if (shell_prepare(&runner->shell, text_string(command), runner->bench->show_output))
        return 0;
    message_add(&runner->failure, "cannot start /bin/sh: %s", strerror(errno));
    return STATUS_FAILED;
}

/* Runs the shell that was forked. If this fails, the command may still be running. */
static int execute(struct runner *runner, const struct text *command, bool is_benchmark)
{
    struct shell *shell = &runner->shell;
    for (child_start(&shell->child); !shell->child.exited; shell_update(shell)) {
        int status = wait_a_little(runner, shell->output, TICK_NS);
        if (status)
            return status;
    }
    if (shell->child.exec_error) {
        child_explain_failure(&shell->child, &runner->failure);
        return STATUS_FAILED;
    }
    bool ignored = is_benchmark && runner->bench->ignore_failure && !shell->wanted_terminal;
    if (shell->child.status == 0 || ignored)
        return 0;
    struct text shown = {0};
    secrets_add_line(&shown, text_string(command));
    int status = explain_failure(runner, text_string(&shown), is_benchmark);
    text_free(&shown);
    return status;
}

static void drop_window(struct runner *runner)
{
    joules_window_release(runner->window);
    runner->window = NULL;
}

static int run_once(struct runner *runner, size_t target, bool measured)
{
    const struct variant *variant = &runner->bench->variants[target];
    drop_window(runner);
    int status = wait_a_little(runner, -1, 0);
    if (!status)
        status = set_limit(runner, variant->limit_w);
    if (!status && variant->prepare.length > 0 && !(status = fork_shell(runner, &variant->prepare)))
        status = execute(runner, &variant->prepare, false);
    if (status || (status = fork_shell(runner, &variant->command)))
        return status;

    char name[256];
    snprintf(name, sizeof name, "#%zu %s", target + 1, text_string(&variant->name));
    runner->suspended = false;
    int64_t start_ns = joules_now_ns();
    if (measured)
        joules_window_begin(runner->bench->meter, name, &runner->window);
    if (runner->window && runner->bench->units)
        joules_window_set_units(runner->window, runner->bench->plan.subjects[target].units);
    status = execute(runner, &variant->command, true);
    if (!status && !runner->suspended)
        joules_window_end(runner->window);
    runner->time_s = seconds(joules_now_ns() - start_ns);
    return status;
}

/* ---- The rig ---- */

static int64_t now_ns(void *context)
{
    (void)context;
    return joules_now_ns();
}

static int read_temperatures(void *context, double *temperatures_c)
{
    devices_read_temperatures(((struct runner *)context)->devices, temperatures_c);
    return 0;
}

static int rest(void *context, int64_t duration_ns, bool measured)
{
    (void)measured; /* The plan asks for no idle power. */
    int status = 0;
    for (int64_t end_ns = joules_now_ns() + duration_ns; !status && joules_now_ns() < end_ns;)
        status = wait_a_little(context, -1, end_ns - joules_now_ns());
    return status;
}

static int run(void *context, size_t target, uint64_t iterations, bool measured)
{
    (void)iterations; /* Always one. */
    struct runner *runner = context;
    int status;
    do
        status = run_once(runner, target, measured);
    while (!status && measured && runner->suspended);
    if (!status && measured && runner->shell.child.status != 0)
        runner->bench->variants[target].failures++;
    return status;
}

static int collect(void *context, struct outcome *outcome)
{
    struct runner *runner = context;
    outcome->time_s = runner->time_s;
    /* Even after a signal: the run is over, and this takes one sensor period. */
    joules_result total;
    if (runner->window && joules_window_wait(runner->window, JOULES_FOREVER, NULL, NULL) == 0 &&
        joules_window_plain(runner->window, &total, NULL) == 0 && total.complete) {
        outcome->energy_j = total.energy_j;
        outcome->error_j = total.error_j;
    }
    return 0;
}

static int report(void *context, const struct trial_progress *progress)
{
    progress_set(&((struct runner *)context)->bar, progress);
    return 0;
}

/* ---- From start to end ---- */

static void restore_after_crash(void *context)
{
    struct runner *runner = context;
    devices_restore_by_guard(runner->devices);
    child_signal(&runner->shell.child, SIGTERM);
}

static void print_warnings(struct bench *bench, size_t *printed)
{
    struct text lines = {0};
    for (const joules_notice *notice; (notice = notices_at(&bench->warnings, *printed)); ++*printed)
        message_add_notice(&lines, notice);
    message_print(&lines);
    text_free(&lines);
}

static void copy_meter_warnings(struct bench *bench, size_t *seen)
{
    for (const joules_notice *notice; (notice = joules_meter_notice(bench->meter, *seen)); ++*seen)
        if (notice->warning)
            notices_warn(&bench->warnings, notice->sensor, notice->code, notice->fix, "%s",
                         notice->message);
}

static void warn_of_doubts(struct bench *bench)
{
    for (size_t i = 0; i < bench->plan.subject_count; i++) {
        const struct subject *subject = &bench->plan.subjects[i];
        const struct variant *variant = &bench->variants[i];
        if (variant->failures > 0)
            notices_warn(&bench->warnings, "bench", "failed", "",
                         "#%zu '%s' failed in %zu of %zu runs, which are counted", i + 1,
                         text_string(&variant->name), variant->failures, subject->count);
        for (int doubt = 0; doubt < DOUBT_COUNT; doubt++) {
            struct text text = {0};
            if (doubt_add(&text, doubt, &bench->plan, subject))
                notices_warn(&bench->warnings, "bench", "doubt", "", "#%zu '%s': %s", i + 1,
                             text_string(&variant->name), text_string(&text));
            text_free(&text);
        }
    }
}

static int run_trials(struct runner *runner)
{
    const struct rig rig = {
        runner, devices_count(runner->devices), now_ns, read_temperatures, rest, run, collect,
        report};
    int status = devices_check_limits(runner->devices, runner->bench);
    if (!status)
        status = trials_run(&runner->bench->plan, &rig);
    runner->bench->complete = status == 0;
    drop_window(runner);

    progress_clear(&runner->bar);
    int restored = devices_restore_limits(runner->devices);
    int number = interrupts_signal();
    /* Any other signal might not end the command, or would mean something else to it. */
    bool passed_on = number == SIGINT || number == SIGHUP || number == SIGQUIT;
    child_end(&runner->shell.child, passed_on ? number : SIGTERM, GRACE_NS, runner->shell.output);

    if (status < 0) {
        message_add(&runner->failure, "%s", joules_strerror(status));
        status = STATUS_FAILED;
    }
    return status ? status : restored;
}

int bench_run(struct bench *bench, struct bench_devices *devices, bool quiet)
{
    struct runner runner = {bench, devices, .limit_w = NAN, .shell.output = -1};
    size_t copied = 0, printed = 0;
    interrupts_catch(restore_after_crash, &runner);
    int status = devices_open(devices, bench->meter);
    if (!status) {
        copy_meter_warnings(bench, &copied);
        devices_warn_if_busy(devices, bench);
        print_warnings(bench, &printed);
        progress_start(&runner.bar, !quiet, !bench->show_output);
        status = run_trials(&runner);
    }
    interrupts_release();
    if (interrupts_signal()) {
        message_add(&runner.failure, "stopped by a signal (%s)", strsignal(interrupts_signal()));
        status = STATUS_SIGNALLED + interrupts_signal();
    }
    joules_meter_set_outcome(bench->meter, status, NAN);
    joules_meter_stop(bench->meter);

    copy_meter_warnings(bench, &copied);
    devices_warn_of_interference(devices, bench);
    if (bench->complete)
        warn_of_doubts(bench);
    print_warnings(bench, &printed);
    message_print(&runner.failure);
    text_free(&runner.failure);
    return status;
}
