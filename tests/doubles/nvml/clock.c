#include "clock.h"

#include <errno.h>
#include <time.h>

static int64_t (*_Atomic virtual_now_ns)(void);
static int64_t (*_Atomic virtual_wall_ns)(void);
static void (*_Atomic virtual_spend_ns)(int64_t);

static int64_t real_ns(clockid_t id)
{
    struct timespec time;
    clock_gettime(id, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

void clock_replace(int64_t (*now_ns)(void), int64_t (*wall_ns)(void), void (*spend_ns)(int64_t))
{
    virtual_now_ns = now_ns;
    virtual_wall_ns = wall_ns;
    virtual_spend_ns = spend_ns;
}

int64_t clock_now_ns(void)
{
    int64_t (*now_ns)(void) = virtual_now_ns;
    return now_ns ? now_ns() : real_ns(CLOCK_MONOTONIC);
}

int64_t clock_wall_offset_ns(int64_t *error_ns)
{
    int64_t (*wall_ns)(void) = virtual_wall_ns;
    /* Try again if the thread was preempted between the reads. */
    for (int attempt = 1;; attempt++) {
        int64_t before_ns = clock_now_ns();
        int64_t offset_ns = (wall_ns ? wall_ns() : real_ns(CLOCK_REALTIME)) - before_ns;
        *error_ns = clock_now_ns() - before_ns;
        if (*error_ns < 10000 || attempt == 5)
            return offset_ns;
    }
}

void clock_spend(int64_t duration_ns)
{
    if (duration_ns <= 0)
        return;
    void (*spend_ns)(int64_t) = virtual_spend_ns;
    if (spend_ns) {
        spend_ns(duration_ns);
    } else if (!virtual_now_ns) {
        int64_t end_ns = real_ns(CLOCK_MONOTONIC) + duration_ns;
        while (real_ns(CLOCK_MONOTONIC) < end_ns)
            continue;
    }
}

void clock_sleep(int64_t duration_ns)
{
    if (virtual_now_ns || virtual_spend_ns) {
        clock_spend(duration_ns);
        return;
    }
    struct timespec left = {duration_ns / 1000000000, duration_ns % 1000000000};
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}

void clock_nap(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
}
