#include "process/signal_sentinel.h"

#include "base/duration.h"
#include "joules.h"
#include "process/helper_process.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

/* Slurm and systemd signal processes one by one, so the sentinel's copy may come after ours. */
#define LATE_COPY_NS (20 * NS_PER_MS)
#define STALE_COPY_NS NS_PER_S
#define ANSWER_TIMEOUT_MS 1000

struct question {
    int number;
    pid_t sender;
};

struct received_signal {
    pid_t sender;
    int64_t time_ns; /* 0 once it has been reported. */
};

static struct helper_process sentinel;
static struct received_signal received[NSIG];

static void note_signals(void)
{
    struct signal_info info;
    while (signals_take(&info))
        received[info.number] = (struct received_signal){info.sender, joules_now_ns()};
}

static bool answer(struct question question)
{
    struct received_signal *last = &received[question.number];
    int64_t asked_ns = joules_now_ns();
    for (;;) {
        bool last_try = joules_now_ns() >= asked_ns + LATE_COPY_NS;
        note_signals();
        if (last->sender == question.sender && last->time_ns > asked_ns - STALE_COPY_NS) {
            last->time_ns = 0;
            return true;
        }
        if (last_try)
            return false;
        signals_wait(NULL, 0, asked_ns + LATE_COPY_NS);
    }
}

static void serve(int socket, void *context)
{
    (void)context;
    if (!signals_reopen())
        return;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        close(fd);

    for (;;) {
        struct pollfd asked = {socket, POLLIN};
        signals_wait(&asked, 1, INT64_MAX);
        note_signals();
        if (asked.revents == 0)
            continue;
        struct question question;
        if (recv(socket, &question, sizeof question, MSG_WAITALL) != sizeof question)
            return;
        bool saw = answer(question);
        send(socket, &saw, sizeof saw, MSG_NOSIGNAL);
    }
}

void sentinel_start(void)
{
    helper_process_start(&sentinel, "(sentinel)", serve, NULL);
}

void sentinel_stop(void)
{
    helper_process_stop(&sentinel);
}

bool sentinel_saw(const struct signal_info *info)
{
    if (sentinel.pid == 0)
        return false;
    struct question question = {info->number, info->sender};
    bool saw;
    if (send(sentinel.socket, &question, sizeof question, MSG_NOSIGNAL) == sizeof question &&
        poll(&(struct pollfd){sentinel.socket, POLLIN}, 1, ANSWER_TIMEOUT_MS) == 1 &&
        recv(sentinel.socket, &saw, sizeof saw, 0) == sizeof saw)
        return saw;
    sentinel_stop(); /* A late answer would be taken for the next question's. */
    return false;
}
