#include "process/signal_sentinel.h"

#include "base/duration.h"
#include "joules.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

/* Slurm and systemd signal processes one by one, so the witness's copy may come after ours. */
#define LATE_COPY_NS (20 * NS_PER_MS)
#define STALE_COPY_NS NS_PER_S
#define ANSWER_TIMEOUT_MS 1000

struct question {
    int number;
    pid_t sender;
};

struct sighting {
    pid_t sender;
    int64_t time_ns; /* 0 once it has been reported. */
};

static void note_signals(const struct signals *signals, struct sighting *sightings)
{
    struct signal_info info;
    while (signals_take(signals, &info))
        sightings[info.number] = (struct sighting){info.sender, joules_now_ns()};
}

static bool answer(const struct signals *signals, struct sighting *sightings,
                   struct question question)
{
    struct sighting *last = &sightings[question.number];
    int64_t asked_ns = joules_now_ns();
    for (;;) {
        int64_t left_ns = asked_ns + LATE_COPY_NS - joules_now_ns();
        note_signals(signals, sightings);
        if (last->sender == question.sender && last->time_ns > asked_ns - STALE_COPY_NS) {
            last->time_ns = 0;
            return true;
        }
        if (left_ns <= 0)
            return false;
        poll(&(struct pollfd){signals->fd, POLLIN}, 1, (int)(left_ns / NS_PER_MS) + 1);
    }
}

static void serve(int socket, void *context)
{
    struct signals *signals = context;
    struct sighting sightings[NSIG] = {{0}};
    if (!signals_reopen(signals))
        return;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        close(fd);

    for (;;) {
        struct pollfd events[] = {{socket, POLLIN}, {signals->fd, POLLIN}};
        poll(events, 2, -1);
        note_signals(signals, sightings);
        if (events[0].revents == 0)
            continue;
        struct question question;
        if (recv(socket, &question, sizeof question, MSG_WAITALL) != sizeof question)
            return;
        bool saw = answer(signals, sightings, question);
        send(socket, &saw, sizeof saw, MSG_NOSIGNAL);
    }
}

bool witness_start(struct helper *witness, struct signals *signals)
{
    return helper_start(witness, "(witness)", serve, signals);
}

bool witness_saw(struct helper *witness, const struct signal_info *info)
{
    if (witness->pid == 0)
        return false;
    struct question question = {info->number, info->sender};
    bool saw;
    if (send(witness->socket, &question, sizeof question, MSG_NOSIGNAL) == sizeof question &&
        poll(&(struct pollfd){witness->socket, POLLIN}, 1, ANSWER_TIMEOUT_MS) == 1 &&
        recv(witness->socket, &saw, sizeof saw, 0) == sizeof saw)
        return saw;
    helper_stop(witness); /* A late answer would be taken for the next question's. */
    return false;
}
