/*
 * Preloaded into one process, it makes one thing go wrong. Each variable holds a number:
 *
 *   FAIL_ALLOCATION  That allocation fails, counting from 1.
 *   FAIL_CALL        That call into NVIDIA's library returns FAIL_STATUS.
 *   WALL_STEP_S      The wall clock moves by this much, WALL_STEP_AT_MS after the start.
 *
 * A failure creates the file SABOTAGED, so that a sweep knows when it has passed the last.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static long failing_allocation, failing_call, failing_status, wall_step_s;
static int64_t wall_step_at_ns;
static const char *evidence_path;
static pid_t victim;

static long setting(const char *name)
{
    const char *value = getenv(name);
    return value ? strtol(value, NULL, 10) : 0;
}

static int64_t monotonic_ns(void)
{
    struct timespec now;
    syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

__attribute__((constructor)) static void start(void)
{
    unsetenv("LD_PRELOAD"); /* The job is not the one on trial. */
    victim = getpid();
    evidence_path = getenv("SABOTAGED");
    failing_allocation = setting("FAIL_ALLOCATION");
    failing_call = setting("FAIL_CALL");
    failing_status = setting("FAIL_STATUS");
    wall_step_s = setting("WALL_STEP_S");
    wall_step_at_ns = monotonic_ns() + setting("WALL_STEP_AT_MS") * 1000000;
}

static bool is_turn(atomic_long *count, long failing)
{
    if (failing == 0 || getpid() != victim || ++*count != failing)
        return false;
    if (evidence_path)
        close(open(evidence_path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    return true;
}

/* ---- Allocations ---- */

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): glibc's own names. */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* The simulated driver's own memory stands for hardware, which does not run out. */
static _Thread_local bool in_driver __attribute__((tls_model("initial-exec")));

static bool allocation_fails(void)
{
    static atomic_long count;
    if (in_driver || !is_turn(&count, failing_allocation))
        return false;
    errno = ENOMEM;
    return true;
}

void *malloc(size_t size)
{
    return allocation_fails() ? NULL : __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
    return allocation_fails() ? NULL : __libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
    return allocation_fails() ? NULL : __libc_realloc(ptr, size);
}

/* ---- Driver calls ---- */

/* Each of NVML's calls takes at most six integers or pointers, which all travel in registers. */
#define PARAMETERS uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f
typedef long driver_call(PARAMETERS);

enum { SLOTS = 64 };
static driver_call *originals[SLOTS];

static long pass_on(int slot, PARAMETERS)
{
    static atomic_long count;
    if (is_turn(&count, failing_call))
        return failing_status;
    in_driver = true;
    long status = originals[slot](a, b, c, d, e, f);
    in_driver = false;
    return status;
}

#define EIGHT(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define EACH_SLOT(X)                                                                               \
    EIGHT(X, 00)                                                                                   \
    EIGHT(X, 01) EIGHT(X, 02) EIGHT(X, 03) EIGHT(X, 04) EIGHT(X, 05) EIGHT(X, 06) EIGHT(X, 07)
#define DEFINE(octal)                                                                              \
    static long stand_in_##octal(PARAMETERS)                                                       \
    {                                                                                              \
        return pass_on(octal, a, b, c, d, e, f);                                                   \
    }
EACH_SLOT(DEFINE)
#define LIST(octal) stand_in_##octal,
static driver_call *const stand_ins[SLOTS] = {EACH_SLOT(LIST)};

void *dlsym(void *handle, const char *name)
{
    void *(*look_up)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
    void *address = look_up(handle, name);
    if (!address || strncmp(name, "nvml", 4) != 0 || strcmp(name, "nvmlErrorString") == 0)
        return address;
    int slot = 0;
    while (originals[slot] && originals[slot] != address)
        if (++slot == SLOTS)
            abort();
    originals[slot] = address;
    return stand_ins[slot];
}

/* ---- The wall clock ---- */

int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
    int result = (int)syscall(SYS_clock_gettime, clock_id, tp);
    if (clock_id == CLOCK_REALTIME && monotonic_ns() > wall_step_at_ns)
        tp->tv_sec += wall_step_s;
    return result;
}
