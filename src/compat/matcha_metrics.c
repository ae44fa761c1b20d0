/* matcha's names, for the dashboards and alerts that were written for it. It knows only GPUs. */
#include "analysis/scope.h"
#include "compat/matcha_dialect.h"
#include "net/figures.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ---- A GPU's figures ---- */

static double utilization(const struct device_figures *gpu)
{
    return gpu->state.utilization_pct / 100;
}

static double temperature_c(const struct device_figures *gpu)
{
    return gpu->state.temperature_c;
}

static double memory_bytes(const struct device_figures *gpu)
{
    return gpu->state.memory_used_bytes;
}

static double energy_j(const struct device_figures *gpu)
{
    return gpu->energy_j;
}

static double step_energy_j(const struct device_figures *gpu)
{
    return gpu->step.complete ? gpu->step.energy_j : NAN;
}

static double step_peak_w(const struct device_figures *gpu)
{
    return gpu->step.complete ? gpu->step.peak_power_w : NAN;
}

static void expose_gpu(struct exposition *page, const joules_device *device, double value,
                       bool named)
{
    char gpu[16];
    snprintf(gpu, sizeof gpu, "%d", device->physical_index);
    if (is_measured_gpu(device))
        expose(page, value,
               (struct label[]){
                   {"gpu", gpu}, {named ? "name" : NULL, device->name}, {"uuid", device->id}, {0}});
}

static void write_gpus(struct exposition *page, const struct page_figures *figures,
                       const char *name, const char *help,
                       double (*figure)(const struct device_figures *))
{
    expose_family(page, name, help);
    for (size_t i = 0; i < figures->device_count; i++)
        expose_gpu(page, figures->devices[i].device, figure(&figures->devices[i]), false);
}

/* ---- Steps ---- */

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static void write_deviations(struct exposition *page, const struct page_figures *figures)
{
    double *sorted_j = malloc((figures->device_count + 1) * sizeof *sorted_j);
    size_t count = 0;
    for (size_t i = 0; sorted_j && i < figures->device_count; i++)
        if (is_measured_gpu(figures->devices[i].device) && figures->devices[i].step.complete)
            sorted_j[count++] = figures->devices[i].step.energy_j;
    if (count >= 2) {
        qsort(sorted_j, count, sizeof *sorted_j, ascending);
        double median_j = (sorted_j[(count - 1) / 2] + sorted_j[count / 2]) / 2;
        expose_family(page, "step_gpu_energy_deviation_ratio",
                      "How far a GPU's energy in that interval is from the median.");
        for (size_t i = 0; i < figures->device_count; i++)
            expose_gpu(page, figures->devices[i].device,
                       step_energy_j(&figures->devices[i]) / median_j - 1, false);
    }
    free(sorted_j);
}

static void write_step(struct exposition *page, const struct page_figures *figures)
{
    const joules_result *step = &figures->progress.step;
    double whole = step->complete ? 1 : NAN;
    expose_single(page, "step_number", "The step that ends the latest interval.",
                  (double)figures->progress.number);
    expose_single(page, "step_energy_joules", "That interval's energy.", whole * step->energy_j);
    expose_single(page, "step_duration_seconds", "Its duration.", step->duration_s);
    expose_single(page, "step_avg_power_watts", "Its mean power.", whole * step->avg_power_w);
    expose_single(page, "step_peak_power_watts", "Its peak power.", whole * step->peak_power_w);
    write_gpus(page, figures, "step_gpu_energy_joules", "Each GPU's energy in it.", step_energy_j);
    write_gpus(page, figures, "step_gpu_peak_power_watts", "Each GPU's peak in it.", step_peak_w);
    write_deviations(page, figures);
}

static void write_training(struct exposition *page, const struct step_progress *progress)
{
    struct text name = {0};
    for (size_t i = 0; i < progress->training_count; i++) {
        text_clear(&name);
        text_add(&name, "metric_");
        add_as_name(&name, progress->training[i].name);
        expose_single(page, text_string(&name), "The latest value on the steps' lines.",
                      progress->training[i].value);
    }
    text_free(&name);
}

static void write_page(struct exposition *page, const struct page_figures *figures)
{
    double total_w = 0;
    size_t gpu_count = 0;
    bool counted = true;
    expose_family(page, "gpu_power_watts", "Mean power over the latest second.");
    for (size_t i = 0; i < figures->device_count; i++) {
        const struct device_figures *gpu = &figures->devices[i];
        if (!is_measured_gpu(gpu->device))
            continue;
        expose_gpu(page, gpu->device, gpu->power_w, true);
        total_w += gpu->power_w;
        counted &= strcmp(gpu->source, "counter") == 0;
        gpu_count++;
    }
    expose_single(page, "power_watts", "The sum over the GPUs.", gpu_count > 0 ? total_w : NAN);
    expose_family(page, "info", "Always 1.");
    expose(page, 1,
           (struct label[]){{"version", joules_version()},
                            {"energy_source", gpu_count > 0 && counted ? "counter" : "polled"},
                            {0}});
    write_gpus(page, figures, "gpu_utilization_ratio", "Share of time at work.", utilization);
    write_gpus(page, figures, "gpu_temperature_celsius", "Temperature.", temperature_c);
    write_gpus(page, figures, "gpu_memory_used_bytes", "Memory in use.", memory_bytes);
    write_gpus(page, figures, "gpu_energy_joules_total", "Energy since the start.", energy_j);
    if (figures->progress.gap > 0)
        write_step(page, figures);
    expose_single(page, "steps_total", "Intervals measured.", (double)figures->run.step_windows);
    expose_single(page, "session_energy_joules_total", "Energy of those intervals.",
                  figures->run.step_energy_j);
    expose_single(page, "session_duration_seconds", "Time since the start.",
                  figures->run.total.duration_s);
    write_training(page, &figures->progress);
}

static void describe(struct text *resource, joules_meter *meter,
                     const struct metrics_settings *settings)
{
    bool counted = true;
    const joules_device *device;
    for (size_t i = 0; (device = joules_meter_device(meter, i)); i++)
        counted &= !is_measured_gpu(device) || !strcmp(joules_meter_source(meter, i), "counter");
    otlp_describe(resource, "service.name", "matcha");
    otlp_describe(resource, "service.version", joules_version());
    otlp_describe(resource, "matcha.energy_source", counted ? "counter" : "polled");
    otlp_describe(resource, "matcha.backend", matcha_backend_of(meter));
    describe_run(resource, "matcha", meter, settings);
}

const struct dialect matcha_dialect = {
    .prefix = "matcha_",
    .own_labels = (const char *const[]){NULL},
    .backend = matcha_backend_of,
    .write = write_page,
    .scope = "matcha",
    .describe = describe,
    .unpushed = (const char *const[]){"info", "power_watts", "gpu_utilization_ratio",
                                      "gpu_temperature_celsius", "gpu_memory_used_bytes",
                                      "step_gpu_peak_power_watts", "backend", "uuid", NULL},
};
