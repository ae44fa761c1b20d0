/*
 * Controls the simulated NVIDIA driver, which exports these calls beside NVML's.
 *
 * `gpu` is a position in NVSIM_BOARDS, or -1 for every board. All calls are thread-safe and need no
 * nvmlInit. A bad argument or setting aborts with a message, so a typo cannot pass for a test.
 */
#ifndef NVSIM_H
#define NVSIM_H

#include <stdint.h>

#define NVSIM_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* The board settles at `watts`: more as it heats up, and no more than a limit once set. */
NVSIM_API void nvsim_set_power(int gpu, double watts);
NVSIM_API void nvsim_set_idle(int gpu);

/* The share of full speed at which the limit lets the present load run; of several, the lowest. */
NVSIM_API double nvsim_speed(int gpu);

/* The true temperature, or the highest. NVML rounds it. */
NVSIM_API double nvsim_temperature_c(int gpu);

/* The power limit in force, or the lowest. */
NVSIM_API double nvsim_limit_w(int gpu);

/*
 * Energy really drawn up to a time, from an arbitrary origin: subtract two results. NaN for a
 * replay that has no meter or has not started, and for a time before the last 65,000 power changes.
 */
NVSIM_API double nvsim_true_energy_j(int gpu, int64_t monotonic_ns);

/* "lost", "frozen", "stuck", "hang" and "flaky" last until another or "none". "reset" acts once. */
NVSIM_API void nvsim_fault(int gpu, const char *name);

/* Lists a process on one board from now on. An empty name is unknown, and so are UINT64_MAX bytes.
 */
NVSIM_API void nvsim_add_process(int gpu, unsigned pid, uint64_t bytes, const char *name,
                                 int graphics);

/* Sets NVML's clock event bits, beside idle and power cap, which follow from the load. */
NVSIM_API void nvsim_throttle(int gpu, uint64_t reasons);

/* Calls by all processes: "counter", "power" (or "instant"), "buffer", "other" or "all". */
NVSIM_API uint64_t nvsim_calls(int gpu, const char *kind);

/*
 * Replaces this process's clocks; NULLs restore the real ones. Call costs go to `spend_ns`. Boards
 * without NVSIM_STATE start afresh, since their history was on the old clock.
 */
NVSIM_API void nvsim_use_clock(int64_t (*now_ns)(void), int64_t (*wall_ns)(void),
                               void (*spend_ns)(int64_t));

/* Drops private state, shuts NVML down, ends hanging calls and reads the environment again. */
NVSIM_API void nvsim_reconfigure(void);

/*
 * The same, from NULL-terminated "NAME=value" strings in place of the environment. Returns NULL, or
 * changes nothing and returns a message that lasts until this thread's next call.
 */
NVSIM_API const char *nvsim_configure(const char *const *settings);

/* Places time 0 of every replay. The default is the first nvmlInit. */
NVSIM_API void nvsim_replay_start(int64_t monotonic_ns_of_time_zero);

NVSIM_API int nvsim_gpu_count(void);

/* The UUID of one board (`slice` -1) or of one of its MIG slices; empty if there is none. */
enum { NVSIM_TEXT_SIZE = 96 };
NVSIM_API void nvsim_uuid(int gpu, int slice, char uuid[NVSIM_TEXT_SIZE]);

#ifdef __cplusplus
}
#endif

#endif
