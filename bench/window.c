/*
 * What a window costs its caller, through the shared library. overhead.py supplies the driver.
 *
 *     bench_window [WINDOWS_IN_A_FLOOD]
 */
#include <joules.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { ROUNDS = 101, BURST = 200 };

static int flood = 1000000;

static long resident_kib(void)
{
    char line[256], *rest = NULL;
    FILE *statm = fopen("/proc/self/statm", "r");
    if (!statm || !fgets(line, sizeof line, statm))
        abort();
    fclose(statm);
    (void)strtol(line, &rest, 10);
    return strtol(rest, NULL, 10) * (sysconf(_SC_PAGESIZE) / 1024);
}

static double thread_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static double window_ns(joules_meter *meter, int count)
{
    double start_ns = thread_ns();
    for (int i = 0; i < count; i++) {
        joules_window *window = NULL;
        if (joules_window_begin(meter, "forward", &window) != 0)
            abort();
        joules_window_end(window);
        joules_window_release(window);
    }
    return (thread_ns() - start_ns) / count;
}

static double clock_pair_ns(void)
{
    double start_ns = thread_ns();
    for (int i = 0; i < 2 * flood; i++)
        joules_now_ns();
    return (thread_ns() - start_ns) / flood;
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_ns(joules_meter *meter, int rounds, int count, useconds_t pause_us)
{
    double costs_ns[ROUNDS];
    for (int i = 0; i < rounds; i++) {
        costs_ns[i] = window_ns(meter, count);
        usleep(pause_us);
    }
    qsort(costs_ns, (size_t)rounds, sizeof *costs_ns, compare);
    return costs_ns[rounds / 2];
}

int main(int argc, char **argv)
{
    if (argc > 1)
        flood = (int)strtol(argv[1], NULL, 10);
    joules_meter *meter = NULL;
    if (joules_meter_open(NULL, &meter) != 0 || joules_meter_device_count(meter) == 0)
        return 1;
    printf("for scale: two clock reads (ns)\t%f\n", clock_pair_ns());
    /* Slow enough that every window is settled one by one. */
    printf("C window, 10,000 a second (ns)\t%f\n", median_ns(meter, ROUNDS, BURST, 20000));
    printf("C window, back to back (ns)\t%f\n", median_ns(meter, 31, flood, 0));
    long before_kib = resident_kib();
    window_ns(meter, 10 * flood);
    printf("growth over ten million more (KiB)\t%ld\n", resident_kib() - before_kib);
    joules_meter_close(meter);
    return 0;
}
