#include "state.h"

#include "clock.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define LAYOUT (UINT64_C(0x6e7673696d) << 24 | sizeof(struct state))

/* So that the counter is far from 0, as on a machine that has been up for a while. */
static const double energy_before_start_j = 250000;

static size_t size_bytes(int count)
{
    return (size_t)(count > 0 ? count : 1) * sizeof(struct state);
}

void state_init_lock(struct state *state)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&state->lock, &attributes);
    pthread_mutexattr_destroy(&attributes);
}

void state_lock(struct state *state)
{
    /* Each guarded member is valid alone, so a dead owner leaves nothing to repair. */
    if (pthread_mutex_lock(&state->lock) == EOWNERDEAD)
        pthread_mutex_consistent(&state->lock);
}

void state_unlock(struct state *state)
{
    pthread_mutex_unlock(&state->lock);
}

static void start(struct state *state, const struct board *board, int64_t now_ns)
{
    state_init_lock(state);
    int64_t error_ns;
    state->epoch_ns = now_ns;
    state->epoch_wall_ns = now_ns + clock_wall_offset_ns(&error_ns);
    state->replay_zero_ns = NEVER_NS;
    state->asked_w = board->idle_w;
    state->counter = (struct counter){NEVER_NS, NEVER_NS, .zero_j = -energy_before_start_j};
    state->wall = (struct wall_map){.stepped_ns = NEVER_NS, .checked_ns = NEVER_NS};
    state->history.heat = (struct heat){board->idle_w, board->heat ? board->heat_c_per_w : 0,
                                        board->leak_pct_per_c / 100, board->heat_s};
    state->history.dynamics = (struct dynamics){
        board->rise_ns * 1e-9,
        board->fall_ns * 1e-9,
        board->overshoot_pct / 100,
        {board->filter_ns * 1e-9, board->buffer_filter_ns * 1e-9},
    };
    history_append(&state->history, now_ns, board->idle_w, INFINITY);
    state->layout = LAYOUT;
}

static struct state *map(const struct config *config, int flags, int fd)
{
    size_t bytes = size_bytes(config->board_count);
    struct state *states = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, fd, 0);
    if (states == MAP_FAILED)
        return NULL;
    /* Neither read-ahead nor huge pages: the meter's resident memory is measured with us in it. */
    madvise(states, bytes, MADV_RANDOM);
    madvise(states, bytes, MADV_NOHUGEPAGE);

    int64_t now_ns = clock_now_ns();
    for (int gpu = 0; gpu < config->board_count; gpu++) {
        if (states[gpu].layout == 0)
            start(&states[gpu], &config->boards[gpu], now_ns);
        if (states[gpu].layout != LAYOUT) {
            munmap(states, bytes);
            errno = EBADMSG;
            return NULL;
        }
    }
    return states;
}

static struct state *map_file(const struct config *config, int fd)
{
    while (flock(fd, LOCK_EX) != 0)
        if (errno != EINTR)
            return NULL;
    off_t bytes = (off_t)size_bytes(config->board_count);
    struct stat file;
    if (fstat(fd, &file) != 0)
        return NULL;
    if (file.st_size % sizeof(struct state) != 0) {
        errno = EBADMSG;
        return NULL;
    }
    if (file.st_size < bytes && ftruncate(fd, bytes) != 0)
        return NULL;
    return map(config, MAP_SHARED, fd);
}

struct state *state_map(const struct config *config, char error[ERROR_SIZE])
{
    struct state *states = NULL;
    int fd = -1;
    if (!config->state_path[0])
        states = map(config, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    else if ((fd = open(config->state_path, O_RDWR | O_CREAT | O_CLOEXEC, 0666)) >= 0)
        states = map_file(config, fd);
    if (!states)
        fail(error, "cannot map the state '%s': %s", config->state_path,
             errno == EBADMSG ? "not a state file of this build" : strerror(errno));
    if (fd >= 0) {
        flock(fd, LOCK_UN); /* The mapping would keep the lock past close(). */
        close(fd);
    }
    return states;
}

void state_unmap(struct state *states, int count)
{
    munmap(states, size_bytes(count));
}
