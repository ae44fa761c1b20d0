/*
 * Energy per window, per step and per phase, in C.
 *
 *     cc steps.c $(pkg-config --cflags --libs joules)
 *
 * Sleeps stand in for the work. Wait for any work queued on a GPU before each edge of a window.
 */
#include <joules.h>
#include <stdio.h>
#include <time.h>

enum { STEPS = 5, TOKENS_PER_STEP = 512, MAX_PHASES = 8 };

static void work(long duration_ms)
{
    nanosleep(&(struct timespec){.tv_nsec = duration_ms * 1000000}, NULL);
}

/* Windows of one name form a phase. Their handles can go as soon as they end. */
static void phase(joules_meter *meter, const char *name, long duration_ms)
{
    joules_window *window;
    joules_window_begin(meter, name, &window);
    work(duration_ms);
    joules_window_end(window);
    joules_window_release(window);
}

static void train(joules_meter *meter, joules_window *steps[STEPS])
{
    for (int n = 0; n < STEPS; n++) {
        joules_step_begin(meter, n, &steps[n]);
        joules_window_set_units(steps[n], TOKENS_PER_STEP);
        phase(meter, "forward", 40);
        phase(meter, "backward", 80);
        joules_window_end(steps[n]);
    }
}

/* After the loop, because a result waits for the sensors. What was not measured prints as nan. */
static int report(joules_meter *meter, joules_window *steps[STEPS])
{
    for (int n = 0; n < STEPS; n++) {
        joules_result step;
        int error = joules_window_wait(steps[n], JOULES_FOREVER, &step, NULL);
        if (error)
            return error;
        printf("step %d: %.2f +- %.2f J in %.4f s, %.5f J/token\n", n, step.energy_j, step.error_j,
               step.duration_s, step.energy_per_unit_j);
    }

    joules_meter_stop(meter);
    joules_phase phases[MAX_PHASES];
    size_t count;
    int error = joules_meter_phases(meter, phases, MAX_PHASES, &count);
    if (error)
        return error;
    for (size_t i = 0; i < count && i < MAX_PHASES; i++)
        printf("%s: %.2f +- %.2f J in %.4f s\n", phases[i].name, phases[i].energy_j,
               phases[i].error_j, phases[i].duration_s);

    joules_summary run;
    error = joules_meter_summary(meter, &run, NULL);
    if (error)
        return error;
    printf("run: %.2f +- %.2f J in %.4f s, %.2f J outside steps\n", run.total.energy_j,
           run.total.error_j, run.total.duration_s, run.outside_energy_j);
    return 0;
}

int main(void)
{
    joules_meter *meter;
    if (joules_meter_open(NULL, &meter)) {
        fprintf(stderr, "%s\n", joules_last_error());
        return 1;
    }

    joules_window *steps[STEPS];
    phase(meter, "load", 100);
    train(meter, steps);
    int error = report(meter, steps);
    if (error)
        fprintf(stderr, "%s\n", joules_strerror(error));

    const joules_notice *notice;
    for (size_t i = 0; (notice = joules_meter_notice(meter, i)); i++)
        fprintf(stderr, "%s %s\n", notice->message, notice->fix);

    for (int n = 0; n < STEPS; n++)
        joules_window_release(steps[n]);
    joules_meter_close(meter);
    return error ? 1 : 0;
}
