#include "monitor/dashboard.h"

#include "base/duration.h"
#include "monitor/process_label.h"
#include "record/identity.h"
#include "render/figure.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    POWER_WIDTH = 11,
    TAIL_WIDTH = 39, /* From the energy to the state. */
    NAME_WIDTH = 26,
    NAMES_FROM_COLUMNS = 119,
    GRAPH_ROWS = 10,
    LEAST_GRAPH_ROWS = 4,
    MOST_WARNING_ROWS = 3,
};

/* Widths of the columns that vary; 0 leaves one out. */
struct layout {
    int label, name, bar, history;
};

static int smaller(int a, int b)
{
    return a < b ? a : b;
}

static struct layout lay_out(const struct screen *screen, const struct view *view)
{
    struct layout layout = {7, screen->columns >= NAMES_FROM_COLUMNS ? NAME_WIDTH : 0};
    for (size_t i = 0; i < view->gauge_count; i++)
        if ((int)strlen(view->gauges[i].label) >= layout.label)
            layout.label = (int)strlen(view->gauges[i].label) + 1;
    int spare = screen->columns - layout.label - layout.name - POWER_WIDTH - TAIL_WIDTH - 2;
    if (spare >= 8) {
        layout.bar = smaller(spare * 2 / 5, 20);
        layout.history = smaller(spare - layout.bar, VIEW_HISTORY);
    }
    return layout;
}

static void put_figure(struct screen *screen, double value, int width, int decimals,
                       const char *unit)
{
    screen_put(screen, isnan(value) ? INK_DIM : INK_PLAIN, "%*s", width,
               figure_or_dash(figure_fixed(value, decimals, unit)).text);
}

static void put_energy(struct screen *screen, double energy_j)
{
    static const char *const units[] = {"J", "kJ", "MJ", "GJ", "TJ"};
    size_t unit = 0;
    for (; energy_j >= 999.95 && unit + 1 < sizeof units / sizeof *units; unit++)
        energy_j /= 1000;
    put_figure(screen, energy_j, 8, 1, units[unit]);
}

/* The top of a graph: the limit, or without one the highest power on it. */
static double scale_w(const struct view *view, const struct gauge *gauge, int width)
{
    double top_w = gauge->limit_w;
    for (int age = 0; isnan(gauge->limit_w) && age < width; age++)
        top_w = fmax(top_w, view_history_w(view, gauge, (size_t)age));
    return top_w;
}

static void put_power(struct screen *screen, const struct gauge *gauge, int bar_width)
{
    double power_w = gauge->window.avg_power_w, part = power_w / gauge->limit_w;
    char limit[32] = "W";
    if (!isnan(gauge->limit_w))
        snprintf(limit, sizeof limit, "/%.0fW", gauge->limit_w);
    put_figure(screen, power_w, POWER_WIDTH, power_w < 10 ? 1 : 0, limit);
    screen_put(screen, INK_PLAIN, " ");
    screen_put_bar(screen,
                   part < 0.6   ? INK_GREEN
                   : part < 0.9 ? INK_YELLOW
                                : INK_RED,
                   part, bar_width);
}

static void put_telemetry(struct screen *screen, const joules_telemetry *telemetry)
{
    char capacity[32];
    snprintf(capacity, sizeof capacity, "/%.0fG", telemetry->memory_total_bytes / 0x1p30);
    put_figure(screen, telemetry->utilization_pct, 5, 0, "%");
    put_figure(screen, telemetry->memory_used_bytes / 0x1p30, 11, 1, capacity);
    put_figure(screen, telemetry->temperature_c, 5, 0, "C");
}

static void draw_gauge(struct screen *screen, const struct view *view, const struct gauge *gauge,
                       struct layout layout)
{
    const joules_device *device = gauge->device;
    screen_put(screen, device ? INK_PLAIN : INK_BOLD, "%s", gauge->label);
    if (device && !device->in_total)
        screen_put(screen, INK_DIM, "*");
    if (gauge_is_shared(gauge))
        screen_put(screen, INK_YELLOW, "+");
    screen_pad(screen, layout.label);
    if (layout.name)
        screen_put(screen, INK_DIM, "%.*s", layout.name - 1, device ? device->name : view->scope);
    screen_pad(screen, layout.label + layout.name);
    put_power(screen, gauge, layout.bar);

    screen_put(screen, INK_PLAIN, " ");
    double top_w = scale_w(view, gauge, layout.history);
    for (int age = layout.history - 1; age >= 0; age--)
        screen_put_level(screen, INK_CYAN, view_history_w(view, gauge, (size_t)age) / top_w);
    screen_put(screen, INK_PLAIN, " ");
    put_energy(screen, gauge->so_far.energy_j);
    if (gauge->telemetry)
        put_telemetry(screen, gauge->telemetry);
    else
        screen_pad(screen, screen->column + 21);
    const char *state = gauge_state(view, gauge);
    screen_put(screen, isnan(gauge->window.energy_j) ? INK_RED : INK_YELLOW, " %s", state);
    screen_end_line(screen);
}

static void draw_title(struct screen *screen, const struct view *view)
{
    long elapsed_s = (long)view->total.so_far.duration_s;
    screen_put(screen, INK_BOLD, "joules monitor");
    screen_put(screen, INK_PLAIN, "  %.24s  %ld:%02ld:%02ld  window %gs", identity_find().host,
               elapsed_s / 3600, elapsed_s / 60 % 60, elapsed_s % 60, seconds(view->window_ns));
    screen_pad(screen, screen->columns - 9);
    screen_put(screen, INK_DIM, screen->has_keys ? "  q quits" : "");
    screen_end_line(screen);
}

/* The models, where they have no column, and the key to the marks. */
static void draw_legend(struct screen *screen, const struct view *view, struct layout layout)
{
    bool any_left_out = false, any_shared = false;
    for (size_t i = 0; i < view->gauge_count; i++) {
        any_left_out |= !view->gauges[i].device->in_total;
        any_shared |= gauge_is_shared(&view->gauges[i]);
    }
    if (any_shared)
        screen_put(screen, INK_YELLOW, "+ shared  ");
    if (any_left_out)
        screen_put(screen, INK_DIM, "* not in the total  ");
    for (size_t i = 0, next = 1; !layout.name && i < view->gauge_count; i = next++) {
        const char *name = view->gauges[i].device->name;
        while (next < view->gauge_count && strcmp(view->gauges[next].device->name, name) == 0)
            next++;
        screen_put(screen, INK_DIM, "%s%s", i ? ", " : "", view->gauges[i].label);
        if (next - i > 1)
            screen_put(screen, INK_DIM, "-%d", view->gauges[next - 1].device->index);
        screen_put(screen, INK_DIM, ": %s", name);
    }
    screen_end_line(screen);
}

static void draw_table(struct screen *screen, const struct view *view, int rows)
{
    struct layout layout = lay_out(screen, view);
    draw_legend(screen, view, layout);
    screen_put(screen, INK_BOLD, "%-*s%-*s%*s %*s %-*s %8s%5s%11s%5s %s", layout.label, "device",
               layout.name, layout.name ? "name" : "", POWER_WIDTH, "power", layout.bar, "",
               layout.history, layout.history >= 7 ? "history" : "", "energy", "util", "memory",
               "temp", "state");
    screen_end_line(screen);
    int count = (int)view->gauge_count, shown = count <= rows - 3 ? count : rows - 4;
    for (int i = 0; i < shown; i++)
        draw_gauge(screen, view, &view->gauges[i], layout);
    if (shown < count && shown >= 0) {
        screen_put(screen, INK_DIM, "and %d more", count - shown);
        screen_end_line(screen);
    }
    draw_gauge(screen, view, &view->total, layout);
}

static void draw_graph(struct screen *screen, const struct view *view, int rows)
{
    int width = smaller(screen->columns - 8, VIEW_HISTORY);
    double top_w = scale_w(view, &view->total, width);
    screen_end_line(screen);
    for (int row = rows - 1; row >= 0; row--) {
        if (!isnan(top_w) && (row == rows - 1 || row == 0))
            screen_put(screen, INK_DIM, "%6.0fW", row ? top_w : 0);
        else if (row == rows / 2)
            screen_put(screen, INK_DIM, "%7s", "total");
        screen_pad(screen, 8);
        for (int age = width - 1; age >= 0; age--)
            screen_put_level(screen, INK_CYAN,
                             view_history_w(view, &view->total, (size_t)age) / top_w * rows - row);
        screen_end_line(screen);
    }
}

static int count_processes(const struct view *view)
{
    size_t count = 0;
    for (size_t i = 0; i < view->gauge_count; i++)
        count += view->gauges[i].telemetry ? view->gauges[i].telemetry->process_count : 0;
    return (int)count;
}

/* `rows` is 3 or more. */
static void draw_processes(struct screen *screen, const struct view *view, int rows)
{
    int count = count_processes(view), shown = 0, room = count <= rows - 2 ? count : rows - 3;
    screen_end_line(screen);
    screen_put(screen, INK_BOLD, "%-6s%8s  %-10s%9s  %s", "device", "pid", "user", "memory",
               "command");
    screen_end_line(screen);
    for (const struct gauge *gauge = view->gauges; shown < room; gauge++) {
        const joules_telemetry *telemetry = gauge->telemetry;
        for (size_t i = 0; telemetry && i < telemetry->process_count && shown < room;
             i++, shown++) {
            const joules_process *process = &telemetry->processes[i];
            struct process_label label = process_label(process);
            screen_put(screen, INK_PLAIN, "%-6s%8d  %-10.10s", gauge->label, process->pid,
                       label.user);
            put_figure(screen, process->memory_bytes / 0x1p20, 9, 0, "MiB");
            screen_put(screen, process->graphics ? INK_DIM : INK_PLAIN, "  %s", label.command);
            screen_end_line(screen);
        }
    }
    if (shown < count) {
        screen_put(screen, INK_DIM, "and %d more", count - shown);
        screen_end_line(screen);
    }
}

static void draw_wrapped(struct screen *screen, enum ink ink, const char *text)
{
    while (*(text += strspn(text, " "))) {
        int length = (int)strcspn(text, " ");
        if (screen->column > 0 && screen->column + length > screen->columns)
            screen_end_line(screen);
        screen_put(screen, ink, "%.*s ", length, text);
        text += length;
    }
    screen_end_line(screen);
}

static void draw_no_sensor(struct screen *screen, const struct view *view)
{
    screen_end_line(screen);
    draw_wrapped(screen, INK_RED, "No energy sensor can be read here.");
    const joules_notice *notice;
    for (size_t i = 0; (notice = joules_meter_notice(view->meter, i)); i++) {
        screen_end_line(screen);
        draw_wrapped(screen, INK_PLAIN, notice->message);
        draw_wrapped(screen, INK_DIM, notice->fix);
    }
}

/* Stores the newest few, oldest first. All are printed in full on quitting. */
static int find_warnings(const struct view *view, const char *messages[MOST_WARNING_ROWS])
{
    int count = 0;
    const joules_notice *notice;
    for (size_t i = 0; (notice = joules_meter_notice(view->meter, i)); i++) {
        if (!notice->warning)
            continue;
        if (count == MOST_WARNING_ROWS)
            memmove((void *)messages, (void *)(messages + 1), (size_t)--count * sizeof *messages);
        messages[count++] = notice->message;
    }
    return count;
}

static void draw_devices(struct screen *screen, const struct view *view)
{
    const char *warnings[MOST_WARNING_ROWS];
    int warning_count = find_warnings(view, warnings), process_count = count_processes(view);
    draw_table(screen, view, screen->rows - screen->row);
    for (int i = 0; i < warning_count; i++) {
        screen_put(screen, INK_YELLOW, "warning: %s", warnings[i]);
        screen_end_line(screen);
    }
    int spare = screen->rows - screen->row - (process_count ? process_count + 2 : 0) - 1;
    if (spare >= LEAST_GRAPH_ROWS)
        draw_graph(screen, view, smaller(spare, GRAPH_ROWS));
    if (process_count > 0 && screen->rows - screen->row >= 3)
        draw_processes(screen, view, screen->rows - screen->row);
}

void dashboard_draw(struct screen *screen, const struct view *view)
{
    screen_begin(screen);
    draw_title(screen, view);
    if (view->gauge_count > 0)
        draw_devices(screen, view);
    else
        draw_no_sensor(screen, view);
    screen_end(screen);
}
