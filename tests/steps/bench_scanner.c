/* Prints the scanner's speed on 100 MB of each kind of output. Name a kind to run only that. */
#include "steps/scanner.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define LOG_BYTES 100000000
#define LINE_MAX_BYTES 512
#define CHUNK_BYTES 65536
#define TRIALS 3

static unsigned draw(unsigned limit)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)(state >> 33) % limit;
}

static double draw_real(void)
{
    return draw(1U << 30) / 9e7;
}

static int write_step(char *to, unsigned n)
{
    return sprintf(to, "step:%u/9000000 train_loss:%.4f train_time:%ums step_avg:%.2fms\n", n,
                   draw_real(), n * 35, 30 + draw_real());
}

static int write_short_step(char *to, unsigned n)
{
    return sprintf(to, "step %u loss %.4f\n", n, draw_real());
}

static int write_json(char *to, unsigned n)
{
    return sprintf(to, "{\"step\": %u, \"loss\": %.16g, \"grad_norm\": %.16g, \"lr\": %g}\n", n,
                   draw_real(), draw_real(), draw_real() / 1e4);
}

static int write_colour(char *to, unsigned n)
{
    return sprintf(to, "INFO - \x1b[31mstep: %u  \x1b[32mloss: %.5f  \x1b[34mtps: %u\x1b[39m\r\n",
                   n, draw_real(), draw(9000));
}

static int write_bar(char *to, unsigned n)
{
    return sprintf(to,
                   "\rEpoch 1: %3u%%|█████     | %u/9000000 [%02u:%02u<10:00, 2.5it/s, loss=%.3f]",
                   n / 90000, n, n / 60 % 60, n % 60, draw_real());
}

static int write_chatter(char *to, unsigned n)
{
    return sprintf(to, "2025-03-04 11:02:%02u,%03u INFO worker %u fetched /data/%u.tar in %u ms\n",
                   n % 60, draw(1000), draw(64), draw(100000), draw(900));
}

/* The identifiers make nearly every line's skeleton new. */
static int write_unique(char *to, unsigned n)
{
    return sprintf(to,
                   "2025-03-04 11:02:%02u,%03u INFO worker %u fetched /data/%08x.tar in %u ms\n",
                   n % 60, draw(1000), draw(64), draw(1U << 31), draw(900));
}

/* The worst case: every line is new, and has to be read word by word. */
static int write_near_miss(char *to, unsigned n)
{
    return sprintf(to, "2025-03-04 11:02:%02u,%03u INFO request %08x%08x joined a batch of %u\n",
                   n % 60, draw(1000), draw(1U << 31), draw(1U << 31), draw(64));
}

static int write_binary(char *to, unsigned n)
{
    (void)n;
    for (size_t i = 0; i < LINE_MAX_BYTES; i++)
        to[i] = (char)draw(256);
    return LINE_MAX_BYTES;
}

static const struct {
    const char *name;
    int (*write)(char *to, unsigned n);
} kinds[] = {
    {"steps", write_step},    {"short-steps", write_short_step},
    {"json", write_json},     {"colour", write_colour},
    {"bar", write_bar},       {"chatter", write_chatter},
    {"unique", write_unique}, {"near-miss", write_near_miss},
    {"binary", write_binary},
};

static void count_step(void *context, const struct step_event *event)
{
    (void)event;
    ++*(size_t *)context;
}

static double scan_cpu_s(const char *log, size_t *step_count)
{
    char why[64];
    *step_count = 0;
    struct step_scanner *scanner = step_scanner_new(NULL, count_step, step_count, why, sizeof why);
    if (!scanner)
        abort();
    clock_t start = clock();
    for (size_t at = 0; at < LOG_BYTES; at += CHUNK_BYTES)
        step_scanner_feed(scanner, STEP_STDOUT, log + at,
                          LOG_BYTES - at < CHUNK_BYTES ? LOG_BYTES - at : CHUNK_BYTES, 0);
    step_scanner_finish(scanner);
    double cpu_s = (double)(clock() - start) / CLOCKS_PER_SEC;
    step_scanner_free(scanner);
    return cpu_s;
}

int main(int argc, char **argv)
{
    static char log[LOG_BYTES + LINE_MAX_BYTES];
    for (size_t i = 0; i < sizeof kinds / sizeof kinds[0]; i++) {
        if (argc > 1 && strcmp(argv[1], kinds[i].name) != 0)
            continue;
        for (unsigned n = 1, at = 0; at < LOG_BYTES; n++)
            at += (unsigned)kinds[i].write(log + at, n);

        size_t step_count;
        double best_s = scan_cpu_s(log, &step_count);
        for (int trial = 1; trial < TRIALS; trial++) {
            double cpu_s = scan_cpu_s(log, &step_count);
            best_s = cpu_s < best_s ? cpu_s : best_s;
        }
        printf("%-12s %6.0f MB/s %9zu steps\n", kinds[i].name, LOG_BYTES / 1e6 / best_s,
               step_count);
    }
    return 0;
}
