/* The rig on which commands are tried. Nothing that could block is printed while a limit is
 * changed. */
#include "api/config.h"
#include "base/duration.h"
#include "base/secrets.h"
#include "base/status.h"
#include "bench/devices.h"
#include "bench/interrupts.h"
#include "bench/progress.h"
#include "bench/shell.h"
#include "launch/remote.h"
#include "record/identity.h"
#include "render/message.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#define TICK_NS (100 * NS_PER_MS)

struct runner {
    struct bench *bench;
    struct devices devices;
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
    if (devices_set_limit(&runner->devices, limit_w) == 0)
        return 0;
    message_add(&runner->failure, "%s", joules_last_error());
    return STATUS_FAILED;
}

/* Others may use the GPU meanwhile, and joules may be killed without ever being continued. */
static int suspend(struct runner *runner)
{
    shell_signal(&runner->shell, SIGSTOP);
    devices_restore_limits(&runner->devices);
    progress_clear(&runner->bar);
    interrupts_suspend();
    runner->suspended = true;
    int status = interrupts_signal() ? 0 : set_limit(runner, runner->limit_w);
    shell_signal(&runner->shell, SIGCONT);
    return status;
}

/* Waits a little, and deals with signals. */
static int attend(struct runner *runner, int fd, int64_t timeout_ns)
{
    progress_tick(&runner->bar);
    if (!interrupts_signal())
        interrupts_wait(fd, min_ns(timeout_ns, TICK_NS));
    int status = interrupts_want_suspension() ? suspend(runner) : 0;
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
    message_add(out, "'%s' failed with status %d%s%s", command, shell->status,
                can_ignore ? " (--ignore-failure goes on regardless)" : "",
                shell->tail_length == 0 ? ""
                : shell->cut            ? ". Its output ended:"
                                        : ". Its output was:");
    text_add_bytes(out, shell->tail, shell->tail_length);
    if (shell->tail_length > 0 && shell->tail[shell->tail_length - 1] != '\n')
        text_add(out, "\n");
    bool never_ran = shell->status == STATUS_NOT_EXECUTABLE || shell->status == STATUS_NOT_FOUND;
    if (never_ran && !strchr(command, ' '))
        message_add(out, "quote each command with its arguments, as in 'python train.py'");
    return shell->status;
}

/* If this fails, the command may still be running. */
static int execute(struct runner *runner, const struct text *command, bool is_benchmark)
{
    struct shell *shell = &runner->shell;
    if (!shell_start(shell, text_string(command), runner->bench->show_output)) {
        message_add(&runner->failure, "cannot start /bin/sh: %s", strerror(errno));
        return STATUS_FAILED;
    }
    while (shell->pid != 0) {
        int status = attend(runner, shell->output, TICK_NS);
        if (status)
            return status;
        shell_update(shell);
    }
    bool ignored = is_benchmark && runner->bench->ignore_failure && !shell->wanted_terminal;
    if (shell->status == 0 || ignored)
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
    int status = attend(runner, -1, 0);
    if (status || (status = set_limit(runner, variant->limit_w)) ||
        (variant->prepare.length > 0 && (status = execute(runner, &variant->prepare, false))))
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
    devices_read_temperatures(&((struct runner *)context)->devices, temperatures_c);
    return 0;
}

static int rest(void *context, int64_t duration_ns, bool measured)
{
    (void)measured; /* The plan asks for no idle power. */
    int status = 0;
    for (int64_t end_ns = joules_now_ns() + duration_ns; !status && joules_now_ns() < end_ns;)
        status = attend(context, -1, end_ns - joules_now_ns());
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
    if (!status && measured && runner->shell.status != 0)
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

static int report(void *context, const struct progress *progress)
{
    progress_set(&((struct runner *)context)->bar, progress);
    return 0;
}

/* ---- From start to end ---- */

static void restore_after_crash(void *context)
{
    struct runner *runner = context;
    devices_restore_limits(&runner->devices);
    shell_signal(&runner->shell, SIGTERM);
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

static int run_guarded(struct runner *runner)
{
    if (!interrupts_catch(restore_after_crash, runner)) {
        say("cannot watch for signals: %s", strerror(errno));
        return STATUS_FAILED;
    }
    const struct rig rig = {
        runner, runner->devices.count, now_ns, read_temperatures, rest, run, collect, report};
    int status = devices_check_limits(&runner->devices, runner->bench);
    if (!status)
        status = trials_run(&runner->bench->plan, &rig);
    runner->bench->complete = status == 0;
    drop_window(runner);

    progress_clear(&runner->bar);
    int restored = devices_restore_limits(&runner->devices);
    int number = interrupts_signal();
    /* The others mean something else to a command, if anything. */
    bool passed_on = number == SIGINT || number == SIGHUP || number == SIGQUIT;
    shell_end(&runner->shell, passed_on ? number : SIGTERM);
    interrupts_release();

    if (status < 0) {
        message_add(&runner->failure, "%s", joules_strerror(status));
        status = STATUS_FAILED;
    }
    if (interrupts_signal()) {
        message_add(&runner->failure, "stopped by a signal (%s)", strsignal(interrupts_signal()));
        status = STATUS_SIGNALLED + interrupts_signal();
    }
    return status ? status : restored;
}

void bench_check_nodes(struct bench *bench, joules_config *config, char *const *commands)
{
    struct identity identity = identity_find();
    struct text advice_for_run = {0};
    for (; *commands && config->command_nodes < 2 && !identity_has_peers(&identity); commands++)
        config->command_nodes = remote_nodes((char *const[]){*commands, NULL},
                                             identity.allocated_nodes, &advice_for_run);
    text_free(&advice_for_run);
    if (config->command_nodes > 1)
        notices_warn(&bench->warnings, "bench", "nodes",
                     "Repeat 'srun joules run --output FILE COMMAND', and use 'joules diff'.",
                     "The work may run on other nodes, and the figures cover only this one.");
}

int bench_run(struct bench *bench, const joules_config *config, bool quiet)
{
    struct runner runner = {bench, .limit_w = NAN, .shell.output = -1};
    size_t copied = 0, printed = 0;
    int status = devices_open(&runner.devices, bench->meter, config);
    if (!status) {
        copy_meter_warnings(bench, &copied);
        devices_warn_if_busy(&runner.devices, bench);
        print_warnings(bench, &printed);
        progress_start(&runner.bar, !quiet, !bench->show_output);
        status = run_guarded(&runner);
    }
    joules_meter_set_outcome(bench->meter, status, NAN);
    joules_meter_stop(bench->meter);

    copy_meter_warnings(bench, &copied);
    devices_warn_of_interference(&runner.devices, bench);
    if (bench->complete)
        warn_of_doubts(bench);
    print_warnings(bench, &printed);
    message_print(&runner.failure);
    text_free(&runner.failure);
    devices_close(&runner.devices);
    return status;
}
