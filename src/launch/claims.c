#include "launch/claims.h"

#include "api/session.h"
#include "base/duration.h"
#include "sensor/sensor.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define STANDBY_POLL_NS (100 * NS_PER_MS)
#define FIRST_RANK_WAIT_NS (250 * NS_PER_MS)
#define HAND_OVER_WAIT_NS (500 * NS_PER_MS)

enum { POLL_MS = 2, MOST_DEVICES = 256 };

/*
 * Each device has a byte in the lock file for each of these. A lock on it says that a rank has
 * claimed the device, that one is measuring it, or that one waits to take it over.
 */
enum lock_byte { CLAIMED, MEASURED, AWAITED, BYTES_PER_DEVICE = 4 };

enum claim_state { LEFT_TO_ANOTHER, JUST_CLAIMED, MEASURED_HERE };

struct claims {
    int fd;
    uint64_t job_hash;
    bool measures_all, is_first;
    joules_config *config;
    struct claim {
        off_t place;
        enum claim_state state;
    } devices[MOST_DEVICES];
    size_t device_count;

    bool standing_by;
    pthread_t standby;
    atomic_bool ending;
    struct wakeup wake;
    joules_meter *takeovers[MOST_DEVICES];
    size_t takeover_count;
};

/* FNV-1a, over the terminator too, so that adjacent texts stay apart. */
static uint64_t hash_on(uint64_t hash, const char *text)
{
    const char *at = text ? text : "";
    do
        hash = (hash ^ (unsigned char)*at) * UINT64_C(0x100000001B3);
    while (*at++);
    return hash;
}

static off_t place_of(const struct claims *claims, const char *device_id)
{
    return (off_t)(hash_on(claims->job_hash, device_id) >> 8) * BYTES_PER_DEVICE;
}

static bool set_lock(const struct claims *claims, off_t byte, short type)
{
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    /* On a file system without locks, every claim succeeds. */
    return fcntl(claims->fd, F_SETLK, &lock) == 0 || (errno != EAGAIN && errno != EACCES);
}

static bool held_by_another(const struct claims *claims, off_t byte)
{
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    return fcntl(claims->fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

static int open_lock_file(const char *host)
{
    const char *directory = getenv("TMPDIR");
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/joules-%ld-%s.lock",
             directory && *directory ? directory : "/tmp", (long)geteuid(), host);
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
    struct stat status;
    if (fd < 0 || (fstat(fd, &status) == 0 && status.st_uid == geteuid()))
        return fd;
    close(fd); /* Its owner could claim every device, and measure none. */
    return -1;
}

/* Only ranks whose records will be merged may rely on each other. */
static uint64_t hash_job(const struct identity *identity, const joules_config *config)
{
    char parent[32] = "";
    bool has_step = strcmp(identity->launcher, "slurm") == 0;
    if (!getenv("MASTER_PORT") && !getenv("PMIX_NAMESPACE") && !has_step)
        snprintf(parent, sizeof parent, "%ld", (long)getppid());
    const char *parts[] = {
        identity->launcher,         identity->launch,
        getenv("MASTER_PORT"),      parent,
        config_view(config).run_id, config_view(config).has_output ? "recorded" : "",
        getenv("JOULES_SYSFS_ROOT")};
    uint64_t hash = UINT64_C(0xCBF29CE484222325);
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        hash = hash_on(hash, parts[i]);
    return hash;
}

/* People read the first rank's summary and steps, so it gets to claim before the others. */
static void await_first_rank(const struct claims *claims)
{
    int64_t deadline_ns = joules_now_ns() + FIRST_RANK_WAIT_NS;
    while (!held_by_another(claims, place_of(claims, "")) && joules_now_ns() < deadline_ns)
        poll(NULL, 0, POLL_MS);
}

static bool claim_at_start(void *context, const struct channel *channel)
{
    struct claims *claims = context;
    if (claims->device_count == MOST_DEVICES)
        return true;
    if (claims->device_count == 0 && !claims->is_first)
        await_first_rank(claims);
    off_t place = place_of(claims, channel->id);
    bool ours = set_lock(claims, place + CLAIMED, F_WRLCK) || claims->measures_all;
    claims->devices[claims->device_count++] =
        (struct claim){place, ours ? JUST_CLAIMED : LEFT_TO_ANOTHER};
    return ours;
}

static bool claim_if_taken(void *context, const struct channel *channel)
{
    const struct claims *claims = context;
    for (size_t i = 0; i < claims->device_count; i++)
        if (claims->devices[i].place == place_of(claims, channel->id))
            return claims->devices[i].state == JUST_CLAIMED;
    return false;
}

struct claims *claims_new(const struct identity *identity, joules_config *config, bool measures_all)
{
    if (!identity_has_peers(identity) || identity->local_size == 1)
        return NULL;
    struct claims *claims = calloc(1, sizeof *claims);
    if (!claims || (claims->fd = open_lock_file(identity->host)) < 0) {
        free(claims);
        return NULL;
    }
    claims->job_hash = hash_job(identity, config);
    /* The node's first rank serves its metrics, so it measures every device even if it came late.
     */
    claims->measures_all = measures_all || identity->local_rank == 0;
    claims->is_first = identity->local_rank <= 0;
    claims->config = config;
    config_set_claim(config, claim_at_start, claims, 0);
    return claims;
}

/* Says which devices we now measure, and which we wait for. Returns how many those are. */
static size_t announce(struct claims *claims)
{
    size_t left_count = 0;
    for (struct claim *device = claims->devices; device < claims->devices + claims->device_count;
         device++) {
        if (device->state == JUST_CLAIMED) {
            device->state = MEASURED_HERE;
            set_lock(claims, device->place + MEASURED, F_RDLCK);
        }
        set_lock(claims, device->place + AWAITED,
                 device->state == LEFT_TO_ANOTHER ? F_RDLCK : F_UNLCK);
        left_count += device->state == LEFT_TO_ANOTHER;
    }
    return left_count;
}

static bool take_abandoned(struct claims *claims)
{
    bool any = false;
    for (struct claim *device = claims->devices; device < claims->devices + claims->device_count;
         device++)
        if (device->state == LEFT_TO_ANOTHER &&
            set_lock(claims, device->place + CLAIMED, F_WRLCK)) {
            device->state = JUST_CLAIMED;
            any = true;
        }
    return any;
}

static void *stand_by(void *argument)
{
    struct claims *claims = argument;
    for (bool awaits_any = true; awaits_any;) {
        wakeup_wait(&claims->wake, 0, joules_now_ns() + STANDBY_POLL_NS);
        if (claims->ending)
            break;
        if (!take_abandoned(claims))
            continue;
        config_set_claim(claims->config, claim_if_taken, claims, claims->takeover_count + 1);
        joules_meter_open(claims->config, &claims->takeovers[claims->takeover_count++]);
        awaits_any = announce(claims) > 0;
    }
    return NULL;
}

void claims_start(struct claims *claims, joules_meter *meter)
{
    if (!claims)
        return;
    if (claims->is_first)
        set_lock(claims, place_of(claims, ""), F_RDLCK);
    /* Without a record, nobody would see what a takeover measures. */
    joules_summary run;
    if (joules_meter_summary(meter, &run, NULL) != 0 || !run.output_path || announce(claims) == 0)
        return;
    joules_config_set(claims->config, "run_id", run.run_id);
    claims->standing_by = thread_start(&claims->standby, "joules-standby", stand_by, claims);
}

static bool has_gap(const struct claims *claims)
{
    for (size_t i = 0; i < claims->device_count; i++) {
        off_t place = claims->devices[i].place;
        if (claims->devices[i].state == MEASURED_HERE && held_by_another(claims, place + AWAITED) &&
            !held_by_another(claims, place + MEASURED))
            return true;
    }
    return false;
}

void claims_hand_over(struct claims *claims, bool patient)
{
    if (!claims)
        return;
    claims->ending = true;
    wakeup_signal(&claims->wake);
    if (claims->standing_by)
        pthread_join(claims->standby, NULL);
    claims->standing_by = false;

    /* All at once, so that one rank takes them all. A length of 0 is the whole file. */
    fcntl(claims->fd, F_SETLK, &(struct flock){.l_type = F_UNLCK, .l_whence = SEEK_SET});
    int64_t deadline_ns = joules_now_ns() + HAND_OVER_WAIT_NS;
    while (patient && has_gap(claims) && joules_now_ns() < deadline_ns)
        poll(NULL, 0, POLL_MS);
}

void claims_free(struct claims *claims)
{
    if (!claims)
        return;
    claims_hand_over(claims, false);
    for (size_t i = 0; i < claims->takeover_count; i++)
        joules_meter_close(claims->takeovers[i]);
    config_set_claim(claims->config, NULL, NULL, 0);
    close(claims->fd);
    free(claims);
}
