// Energy per window, per step and per phase, in C++, with windows that end with their scope.
//
//     c++ steps.cpp $(pkg-config --cflags --libs joules)
//
// Sleeps stand in for the work. Wait for any work queued on a GPU before each edge of a window.
#include <chrono>
#include <cstdio>
#include <joules.h>
#include <memory>
#include <stdexcept>
#include <thread>
#include <vector>

using namespace std::chrono_literals;

namespace
{

constexpr int step_count = 5;
constexpr double tokens_per_step = 512;

void check(int error)
{
    if (error)
        throw std::runtime_error(joules_strerror(error));
}

struct Finish {
    void operator()(joules_meter *meter) const
    {
        joules_meter_close(meter);
    }
    void operator()(joules_window *window) const
    {
        joules_window_end(window); // Releasing an open window would cancel it.
        joules_window_release(window);
    }
};
using Meter = std::unique_ptr<joules_meter, Finish>;
using Window = std::unique_ptr<joules_window, Finish>;

Meter open_meter()
{
    joules_meter *meter;
    if (joules_meter_open(nullptr, &meter))
        throw std::runtime_error(joules_last_error());
    return Meter(meter);
}

Window begin_window(const Meter &meter, const char *name)
{
    joules_window *window;
    check(joules_window_begin(meter.get(), name, &window));
    return Window(window);
}

Window begin_step(const Meter &meter, int number, double units)
{
    joules_window *window;
    check(joules_step_begin(meter.get(), number, &window));
    joules_window_set_units(window, units);
    return Window(window);
}

std::vector<Window> train(const Meter &meter)
{
    {
        Window load = begin_window(meter, "load");
        std::this_thread::sleep_for(100ms);
    }
    std::vector<Window> steps;
    for (int n = 0; n < step_count; n++) {
        steps.push_back(begin_step(meter, n, tokens_per_step));
        {
            Window forward = begin_window(meter, "forward");
            std::this_thread::sleep_for(40ms);
        }
        {
            Window backward = begin_window(meter, "backward");
            std::this_thread::sleep_for(80ms);
        }
        joules_window_end(steps.back().get());
    }
    return steps;
}

// After the loop, because a result waits for the sensors. What was not measured prints as nan.
void report(const Meter &meter, const std::vector<Window> &steps)
{
    for (size_t n = 0; n < steps.size(); n++) {
        joules_result step;
        check(joules_window_wait(steps[n].get(), JOULES_FOREVER, &step, nullptr));
        std::printf("step %zu: %.2f +- %.2f J in %.4f s, %.5f J/token\n", n, step.energy_j,
                    step.error_j, step.duration_s, step.energy_per_unit_j);
    }

    joules_meter_stop(meter.get());
    size_t count;
    check(joules_meter_phases(meter.get(), nullptr, 0, &count));
    std::vector<joules_phase> phases(count);
    check(joules_meter_phases(meter.get(), phases.data(), phases.size(), &count));
    for (const joules_phase &phase : phases)
        std::printf("%s: %.2f +- %.2f J in %.4f s\n", phase.name, phase.energy_j, phase.error_j,
                    phase.duration_s);

    joules_summary run;
    check(joules_meter_summary(meter.get(), &run, nullptr));
    std::printf("run: %.2f +- %.2f J in %.4f s, %.2f J outside steps\n", run.total.energy_j,
                run.total.error_j, run.total.duration_s, run.outside_energy_j);

    for (size_t i = 0; const joules_notice *notice = joules_meter_notice(meter.get(), i); i++)
        std::fprintf(stderr, "%s %s\n", notice->message, notice->fix);
}

} // namespace

int main()
{
    try {
        Meter meter = open_meter();
        report(meter, train(meter));
    } catch (const std::exception &error) {
        std::fprintf(stderr, "%s\n", error.what());
        return 1;
    }
}
