/*
 * Makes a directory behave as sysfs does: a file's contents are made when it is opened.
 *
 * Loaded before libc, this replaces open(). A file under $LIVE_SYSFS that has a companion named
 * FILE.live is served from the companion's lines, which tests/doubles/live_sysfs.py writes:
 *
 *   energy|power IDLE_W BUSY_W UNITS STEP_NS WINDOW_NS START MODULUS FREEZE_NS OFFSET WIDTH WORDS
 *   error FROM_NS UNTIL_NS ERRNO      opening fails
 *   bytes FROM_NS UNTIL_NS HEX        the contents are these
 *   cut FROM_NS UNTIL_NS LENGTH       the contents end early
 *   refuse ERRNO                      opening for writing fails
 *   instinct 200|300 LOWEST_MCLK      clock commands are judged as that generation's driver does
 *   journal                           opens are noted in $LIVE_SYSFS/../journal, with what is
 * written
 *
 * Power is idle + (busy - idle) x level, where $LIVE_SYSFS/../load lists each change of level.
 */
#undef _FORTIFY_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* A program that is linked with this file may give it another clock. */
int64_t (*live_sysfs_clock)(void);

struct contents {
    unsigned char bytes[4096];
    size_t length;
};

static int real_open(const char *path, int flags, mode_t mode)
{
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

static int open_beside(const char *name, int flags)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/../%s", getenv("LIVE_SYSFS"), name);
    return real_open(path, flags | O_CLOEXEC, 0666);
}

static size_t read_all(int fd, void *bytes, size_t size)
{
    ssize_t length = read(fd, bytes, size);
    close(fd);
    return length < 0 ? 0 : (size_t)length;
}

static double now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return live_sysfs_clock ? (double)live_sysfs_clock()
                            : (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

/* The energy since the load's first entry, which lies well in the past. */
static double energy_j(double idle_w, double busy_w, double until_ns)
{
    double changes[4096][2], total_j = 0;
    size_t count =
        read_all(open_beside("load", O_RDONLY), changes, sizeof changes) / sizeof *changes;
    for (size_t i = 0; i < count && changes[i][0] < until_ns; i++) {
        double end_ns = i + 1 < count ? fmin(changes[i + 1][0], until_ns) : until_ns;
        total_j += (idle_w + (busy_w - idle_w) * changes[i][1]) * (end_ns - changes[i][0]) / 1e9;
    }
    return total_j;
}

static void put_reading(char *line, bool is_power, double time_ns, struct contents *contents)
{
    enum { IDLE, BUSY, UNITS, STEP, WINDOW, START, MODULUS, FREEZE, OFFSET, WIDTH, COUNT };
    double n[COUNT];
    for (int i = 0; i < COUNT; i++)
        n[i] = strtod(line, &line);
    time_ns = floor(fmin(time_ns, n[FREEZE]) / n[STEP]) * n[STEP];
    double figure = energy_j(n[IDLE], n[BUSY], time_ns);
    if (is_power)
        figure = (figure - energy_j(n[IDLE], n[BUSY], time_ns - n[WINDOW])) / n[WINDOW] * 1e9;
    uint64_t value = (uint64_t)(figure * n[UNITS] + 0.5 * is_power) + (uint64_t)n[START];
    if (n[MODULUS] > 0)
        value %= (uint64_t)n[MODULUS];
    if (n[WIDTH] > 0)
        memcpy(contents->bytes + (size_t)n[OFFSET], &value, (size_t)n[WIDTH]);
    else
        contents->length = (size_t)snprintf((char *)contents->bytes, sizeof contents->bytes,
                                            "%llu%s\n", (unsigned long long)value, line);
}

/* Returns an errno, or 0. */
static int put_fault(char *line, const char *word, double time_ns, struct contents *contents)
{
    double from_ns = strtod(line, &line), until_ns = strtod(line, &line);
    if (time_ns < from_ns || time_ns >= until_ns)
        return 0;
    if (strcmp(word, "error") == 0)
        return (int)strtol(line, NULL, 10);
    contents->length = strcmp(word, "cut") == 0 ? strtoul(line, NULL, 10) : 0;
    while (strcmp(word, "bytes") == 0 && strlen(line) > 1)
        contents->bytes[contents->length++] = (unsigned char)strtoul(line, &line, 16);
    return 0;
}

/* The clock file that this thread has opened for one command, and the limits that await a commit.
 */
static _Thread_local struct {
    int fd;
    long generation, lowest_memory_mhz;
    long graphics_mhz[2], memory_mhz;
} overdrive = {.fd = -1};

/* Returns an errno, as aldebaran_ppt.c and smu_v13_0_6_ppt.c do. */
static int judge_clock_command(const char *command)
{
    char *rest = NULL;
    bool high = strtol(command + 1, &rest, 10) == 1;
    long mhz = strtol(rest, NULL, 10), *graphics_mhz = overdrive.graphics_mhz;
    if (command[0] == 'm' && (overdrive.generation == 200 || !high))
        return overdrive.generation == 200 ? ENOSYS : EINVAL;
    if (command[0] != 'c') {
        *(command[0] == 'm' ? &overdrive.memory_mhz : &graphics_mhz[high]) = mhz;
        return 0;
    }
    bool empty = (graphics_mhz[1] > 0 && graphics_mhz[0] >= graphics_mhz[1]) ||
                 (overdrive.memory_mhz > 0 && overdrive.lowest_memory_mhz >= overdrive.memory_mhz);
    return empty ? EINVAL : 0;
}

static ssize_t live_write(int fd, const void *bytes, size_t size)
{
    if (fd == overdrive.fd && fd >= 0) {
        char command[64];
        snprintf(command, sizeof command, "%.*s", (int)size, (const char *)bytes);
        overdrive.fd = -1;
        if ((errno = judge_clock_command(command)))
            return -1;
    }
    return syscall(SYS_write, fd, bytes, size);
}

static int serve(const char *path, int flags, char *script)
{
    struct contents contents;
    contents.length = read_all(real_open(path, O_RDONLY, 0), contents.bytes, sizeof contents.bytes);
    bool writing = (flags & O_ACCMODE) != O_RDONLY, journal = false, judged = false;
    double time_ns = now_ns();
    int error = 0;
    for (char *line; !error && (line = strsep(&script, "\n")) && *line;) {
        const char *word = strsep(&line, " ");
        if (strcmp(word, "journal") == 0)
            journal = true;
        else if (strcmp(word, "instinct") == 0) {
            judged = true;
            overdrive.generation = strtol(line, &line, 10);
            overdrive.lowest_memory_mhz = strtol(line, NULL, 10);
        } else if (strcmp(word, "refuse") == 0)
            error = writing ? (int)strtol(line, NULL, 10) : 0;
        else if (strcmp(word, "energy") == 0 || strcmp(word, "power") == 0)
            put_reading(line, word[0] == 'p', time_ns, &contents);
        else
            error = put_fault(line, word, time_ns, &contents);
    }
    if (error) {
        errno = error;
        return -1;
    }
    int fd = journal ? open_beside("journal", O_WRONLY | O_APPEND | O_CREAT) : -1;
    if (journal)
        dprintf(fd, "\n%.0f %s ", time_ns, path);
    if (writing) {
        fd = journal ? fd : real_open(path, flags, 0);
        overdrive.fd = judged ? fd : -1;
        return fd;
    }
    if (journal)
        close(fd);
    fd = memfd_create("sysfs", MFD_CLOEXEC);
    return pwrite(fd, contents.bytes, contents.length, 0) < 0 ? -1 : fd;
}

static int live_open(const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = flags & (O_CREAT | O_TMPFILE) ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);

    const char *root = getenv("LIVE_SYSFS");
    if (!root || strncmp(path, root, strlen(root)) != 0)
        return real_open(path, flags, mode);
    char companion[PATH_MAX], script[4096] = "";
    snprintf(companion, sizeof companion, "%s.live", path);
    int fd = real_open(companion, O_RDONLY, 0);
    if (fd < 0 || access(path, F_OK) != 0) {
        close(fd);
        return real_open(path, flags, mode);
    }
    read_all(fd, script, sizeof script - 1);
    return serve(path, flags, script);
}

extern __typeof__(live_write) write __attribute__((alias("live_write")));
extern __typeof__(live_open) open __attribute__((alias("live_open")));
extern __typeof__(live_open) open64 __attribute__((alias("live_open")));
