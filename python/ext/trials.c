/* run_trials(): the library's trials, on a rig whose calls are the methods of a Python object. */
#include "convert.h"

#include "trial/findings.h"
#include "trial/trial.h"

enum { RAISED = 1 };

static int finish(PyObject *result)
{
    Py_XDECREF(result);
    return result ? 0 : RAISED;
}

/* Asked of the rig, since it also owns the waits. A failure shows in the call that follows. */
static int64_t now_ns(void *context)
{
    PyObject *result = PyErr_Occurred() ? NULL : PyObject_CallMethod(context, "now_ns", NULL);
    int64_t time_ns = result ? PyLong_AsLongLong(result) : 0;
    Py_XDECREF(result);
    return time_ns;
}

#define CALL(context, ...) (PyErr_Occurred() ? NULL : PyObject_CallMethod(context, __VA_ARGS__))

static int read_temperatures(void *context, double *temperatures_c)
{
    PyObject *list = CALL(context, "read_temperatures", NULL);
    for (Py_ssize_t i = 0; list && i < PyList_Size(list); i++)
        temperatures_c[i] = PyFloat_AsDouble(PyList_GetItem(list, i));
    return finish(list);
}

static int rest(void *context, int64_t duration_ns, bool measured)
{
    return finish(CALL(context, "rest", "Li", (long long)duration_ns, measured));
}

static int run(void *context, size_t target, uint64_t iterations, bool measured)
{
    return finish(
        CALL(context, "run", "nKi", (Py_ssize_t)target, (unsigned long long)iterations, measured));
}

static int collect(void *context, struct outcome *out)
{
    PyObject *row = CALL(context, "collect", "dd", out->before_c, out->after_c);
    if (row && !PyArg_ParseTuple(row, "ddddd", &out->time_s, &out->energy_j, &out->error_j,
                                 &out->before_c, &out->after_c))
        Py_CLEAR(row);
    return finish(row);
}

static int report(void *context, const struct trial_progress *now)
{
    return finish(CALL(context, "report", "snndd", stage_name(now->stage), (Py_ssize_t)now->done,
                       (Py_ssize_t)now->total, now->left_s, now->temperature_c));
}

static PyObject *trials_of(const struct subject *subject)
{
    double *const *values = subject->values;
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < subject->count; i++)
        append(&list,
               Py_BuildValue("dddddd", values[ENERGY_J][i], values[TIME_S][i], values[ERROR_J][i],
                             values[BEFORE_C][i], values[AFTER_C][i], values[COOLDOWN_S][i]));
    return list;
}

static PyObject *estimates_of(const struct plan *plan, const struct subject *subject)
{
    PyObject *list = PyList_New(0);
    for (int quantity = 0; list && quantity < QUANTITY_COUNT; quantity++) {
        struct estimate found = quantity == ABOVE_IDLE_J ? estimate_above_idle(plan, subject)
                                                         : estimate_of(subject, quantity);
        append(&list, Py_BuildValue("ddd", found.mean, found.deviation, found.margin));
    }
    return list;
}

static PyObject *doubts_of(const struct plan *plan, const struct subject *subject)
{
    PyObject *list = PyList_New(0);
    for (int doubt = 0; list && doubt < DOUBT_COUNT; doubt++) {
        struct text doubt_text = {0};
        if (doubt_add(&doubt_text, doubt, plan, subject))
            append(&list, PyUnicode_FromString(text_string(&doubt_text)));
        text_free(&doubt_text);
    }
    return list;
}

/* The energy's and the time's, of an iteration and then of a unit, against the first subject. */
static PyObject *ratios_of(const struct plan *plan, const struct subject *subject)
{
    static const enum quantity compared[] = {ENERGY_J, TIME_S, UNIT_ENERGY_J, UNIT_TIME_S};
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && plan->interleaved && i < sizeof compared / sizeof *compared; i++) {
        struct contrast found =
            contrast_subjects(plan->subjects, subject, compared[i], plan->subject_count - 1);
        append(&list, Py_BuildValue("dddi", found.ratio, found.ratio_low, found.ratio_high,
                                    found.significant));
    }
    return list;
}

static PyObject *findings_of(const struct plan *plan, double tolerance)
{
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < plan->subject_count; i++) {
        const struct subject *subject = &plan->subjects[i];
        append(&list, Py_BuildValue("KddiNNNN", (unsigned long long)subject->iterations,
                                    subject->iteration_s, plan->idle_power_w,
                                    is_stable(plan, subject, tolerance), trials_of(subject),
                                    estimates_of(plan, subject), doubts_of(plan, subject),
                                    ratios_of(plan, subject)));
    }
    return list;
}

static bool parse_subjects(PyObject *rows, struct plan *plan)
{
    for (size_t i = 0; i < plan->subject_count; i++) {
        struct subject *subject = &plan->subjects[i];
        if (!PyArg_ParseTuple(PyList_GetItem(rows, (Py_ssize_t)i), "nLLdd", &subject->target,
                              &subject->duration_ns, &subject->cooldown_ns, &subject->iteration_s,
                              &subject->units))
            return false;
    }
    return true;
}

PyObject *run_trials(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct rig rig = {NULL, 0, now_ns, read_temperatures, rest, run, collect, report};
    struct plan plan = {0};
    PyObject *rows;
    int interleaved;
    double tolerance;
    if (!PyArg_ParseTuple(args, "OnO!p(ndnKLKLd)", &rig.context, &rig.thermometer_count,
                          &PyList_Type, &rows, &interleaved, &plan.trials, &plan.precision,
                          &plan.warmup_trials, &plan.warmup_iterations, &plan.warmup_ns,
                          &plan.calibration_iterations, &plan.idle_ns, &tolerance))
        return NULL;
    plan.interleaved = interleaved;
    plan.subject_count = (size_t)PyList_Size(rows);
    plan.subjects = calloc(plan.subject_count + 1, sizeof *plan.subjects);
    if (!plan.subjects)
        return PyErr_NoMemory();

    PyObject *findings = NULL;
    int status = parse_subjects(rows, &plan) ? trials_run(&plan, &rig) : RAISED;
    if (status < 0)
        raise_error(status, NULL);
    else if (!PyErr_Occurred())
        findings = findings_of(&plan, tolerance);
    trials_free(&plan);
    free(plan.subjects);
    return findings;
}
