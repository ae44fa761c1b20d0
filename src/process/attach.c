/*
 * A meter's devices are fixed when it opens. So unless the user names the GPUs, we wait until the
 * job uses one, and measure those that it then has. Whatever makes that choice doubtful, then or
 * later, is refused or warned of. The process is known by its start as well as by its pid, which
 * the system may give to another.
 */
#include "process/attach.h"

#include "api/session.h"
#include "base/array.h"
#include "process/gpu_use.h"
#include "process/inspect.h"
#include "record/fields.h"
#include "render/message.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WAITING_PERIOD_NS (100 * NS_PER_MS)
/* Listing processes takes driver locks that the job needs too. */
#define MEASURING_PERIOD_NS NS_PER_S
/* A job's ranks do not all reach their GPUs at once. */
#define QUIET_NS NS_PER_S
#define DRIVER_PATIENCE_NS (20 * NS_PER_S)

#define NAME_THEM "Name the job's GPUs with --gpus."

struct attachment {
    pid_t pid;
    uint64_t start_mark;
    bool chooses; /* The user has named no GPUs. */
    bool has_waited;
    int64_t changed_ns; /* When `chosen` last did. */
    uint64_t chosen;    /* As in struct gpu_use, and then with each that was warned of. */
    uint64_t unlisted;  /* At the time of the choice. */
    bool told_of_unseen;
};

static void record_command(pid_t pid, uid_t owner, joules_config *config)
{
    struct text words = {0};
    const char **argv = NULL;
    size_t count = 0, capacity = 0;
    inspect_public_arguments(pid, owner, &words);
    for (size_t at = 0; at < words.length && ARRAY_RESERVE(argv, capacity, count + 2);
         at += strlen(words.bytes + at) + 1) {
        argv[count++] = words.bytes + at;
        argv[count] = NULL;
    }
    if (argv)
        joules_config_set_command(config, argv);
    free((void *)argv);
    text_free(&words);
}

struct attachment *attachment_new(uint64_t pid, joules_config *config)
{
    static struct attachment only;
    only = (struct attachment){pid > INT_MAX ? -1 : (pid_t)pid,
                               .chooses = !config_view(config).has_gpus,
                               .changed_ns = joules_now_ns()};
    struct process_facts facts = {0};
    int error = only.pid == getpid() ? ESRCH : inspect_start(only.pid, &only.start_mark);
    if (error == ESRCH || (!error && !inspect_facts(only.pid, &facts))) {
        say("--pid: there is no process %" PRIu64 " to be seen here. Run joules on the job's "
            "machine, in its container and as its user.",
            pid);
    } else if (error) {
        say("--pid: cannot look at process %d: %s. Run joules as its user.", only.pid,
            strerror(error));
    } else if (facts.leader != only.pid) {
        say("--pid: %d is a thread; give its process, %d", only.pid, facts.leader);
    } else if (only.chooses && !gpu_use_start(only.pid, WAITING_PERIOD_NS)) {
        say("cannot watch the GPUs: %s", joules_strerror(JOULES_ENOMEM));
    } else {
        record_command(only.pid, facts.uid, config);
        config_set_job_pid(config, only.pid);
        return &only;
    }
    return NULL;
}

/* A failure to look, as for want of descriptors, is not an end. */
static bool has_ended(const struct attachment *attachment)
{
    uint64_t start_mark = 0;
    int error = inspect_start(attachment->pid, &start_mark);
    return error ? error == ESRCH || error == EPERM : start_mark != attachment->start_mark;
}

static struct text list_gpus(uint64_t gpus)
{
    struct text list = {0};
    for (int number = 0; number < GPU_USE_LIMIT; number++)
        if (gpus >> number & 1)
            text_printf(&list, "%s%d", list.length ? "," : "", number);
    return list;
}

static enum gpu_choice settle_on(struct attachment *attachment, uint64_t gpus,
                                 joules_config *config)
{
    struct text list = list_gpus(gpus);
    attachment->chosen = gpus;
    gpu_use_set_period(MEASURING_PERIOD_NS);
    joules_config_set(config, "numbering", "physical");
    bool done = !gpus || joules_config_set(config, "gpus", text_string(&list)) == 0;
    if (!done)
        say("%s", joules_strerror(JOULES_ENOMEM));
    text_free(&list);
    return done ? GPUS_CHOSEN : GPUS_REFUSED;
}

enum gpu_choice attachment_choose(struct attachment *attachment, joules_config *config,
                                  struct text *messages)
{
    if (!attachment->chooses)
        return GPUS_CHOSEN;
    struct gpu_use use = gpu_use_latest();
    int64_t now_ns = joules_now_ns();
    if (use.used != attachment->chosen)
        attachment->changed_ns = now_ns;
    attachment->chosen = use.used;
    attachment->unlisted = use.unlisted;

    if (has_ended(attachment)) {
        say("process %d ended before its GPUs were known, so nothing was measured",
            attachment->pid);
    } else if (!use.is_known && now_ns - attachment->changed_ns > DRIVER_PATIENCE_NS) {
        say("the GPUs' driver does not list their processes in time. " NAME_THEM);
    } else if (!use.is_known) {
        return GPUS_AWAITED;
    } else if (use.unlisted == use.present) {
        return settle_on(attachment, use.present, config);
    } else if (use.used) {
        bool is_settled = !attachment->has_waited || now_ns - attachment->changed_ns >= QUIET_NS;
        return is_settled ? settle_on(attachment, use.used, config) : GPUS_AWAITED;
    } else if (use.unseen_pid) {
        say("cannot tell which GPUs process %d uses: the driver lists process %d, which does not "
            "exist here. In a container, old drivers give the host's numbers. " NAME_THEM,
            attachment->pid, use.unseen_pid);
    } else {
        if (!attachment->has_waited)
            message_add(messages,
                        "process %d uses no GPU yet; waiting until it does. To start at once, give "
                        "--gpus, such as all or none.",
                        attachment->pid);
        attachment->has_waited = true;
        return GPUS_AWAITED;
    }
    return GPUS_REFUSED;
}

void attachment_start(struct attachment *attachment, joules_meter *meter)
{
    if (!attachment)
        return;
    struct notices *notices = session_notices(meter);
    struct text used = list_gpus(attachment->chosen & ~attachment->unlisted);
    struct text unlisted = list_gpus(attachment->unlisted);
    notices_warn(notices, "meter", "attached", "",
                 "process %d " ATTACHED_WORDS "%s%s, so its earlier energy and its exit status are "
                 "unknown",
                 attachment->pid, used.length ? " on GPU " : "", text_string(&used));
    if (attachment->unlisted)
        notices_warn(notices, "meter", "unlisted", NAME_THEM,
                     "the driver lists no processes for GPU %s, which is %s whether or not process "
                     "%d uses it",
                     text_string(&unlisted),
                     attachment->chosen & attachment->unlisted ? "measured" : "left out",
                     attachment->pid);
    text_free(&used);
    text_free(&unlisted);
}

bool attachment_goes_on(struct attachment *attachment, joules_meter *meter)
{
    if (!attachment)
        return true;
    if (has_ended(attachment))
        return false;
    struct gpu_use use = gpu_use_latest();
    if (use.used & ~attachment->chosen) {
        struct text missed = list_gpus(use.used & ~attachment->chosen);
        attachment->chosen |= use.used;
        session_mark_incomplete(meter);
        notices_warn(session_notices(meter), "meter", "missed", NAME_THEM,
                     "process %d has begun to use GPU %s, which is not being measured",
                     attachment->pid, text_string(&missed));
        text_free(&missed);
    }
    if (use.unseen_pid && !attachment->told_of_unseen) {
        attachment->told_of_unseen = true;
        notices_warn(session_notices(meter), "meter", "unseen", NAME_THEM,
                     "the driver lists process %d, which does not exist here. If it gives a host's "
                     "numbers in a container, the wrong GPUs may be measured",
                     use.unseen_pid);
    }
    return true;
}

void attachment_close(struct attachment *attachment)
{
    if (attachment)
        gpu_use_stop();
}
