/* LimitSearch: the library's search for a power limit, and the timing of a run's spans for it. */
#include "convert.h"

#include "base/duration.h"

#include <stdlib.h>

struct tuning {
    PyObject base;
    struct limit_search *search;
};

static PyObject *tuning_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    double lowest_w, highest_w, max_slowdown;
    if (!PyArg_ParseTuple(args, "ddd", &lowest_w, &highest_w, &max_slowdown))
        return NULL;
    struct tuning *self = (struct tuning *)PyType_GenericAlloc(type, 0);
    if (self && !(self->search = limit_search_new(lowest_w, highest_w, max_slowdown))) {
        Py_DECREF(&self->base);
        return PyErr_NoMemory();
    }
    return (PyObject *)self;
}

static void tuning_dealloc(struct tuning *self)
{
    free(self->search);
    free_instance(&self->base);
}

static PyObject *order(struct tuning *self, PyObject *Py_UNUSED(args))
{
    struct limit_order next = limit_search_order(self->search);
    return Py_BuildValue("ddd", next.limit_w, next.steps, next.duration_s);
}

static PyObject *tell(struct tuning *self, PyObject *args)
{
    struct limit_span span;
    if (!PyArg_ParseTuple(args, "ddddddd", &span.limit_w, &span.steps, &span.work, &span.time_s,
                          &span.scatter, &span.energy_j, &span.error_j))
        return NULL;
    limit_search_tell(self->search, &span);
    return new_ref(Py_None);
}

static PyObject *choice(struct tuning *self, PyObject *Py_UNUSED(args))
{
    struct limit_choice c = limit_search_choice(self->search);
    return Py_BuildValue("Odd(dd)d(dd)I", flag(c.settled), c.limit_w, c.saving.value, c.saving.low,
                         c.saving.high, c.slowdown.value, c.slowdown.low, c.slowdown.high,
                         c.searches);
}

static PyMethodDef methods[] = {
    {"order", (PyCFunction)order, METH_NOARGS},
    {"tell", (PyCFunction)tell, METH_VARARGS},
    {"choice", (PyCFunction)choice, METH_NOARGS},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, tuning_new},
    {Py_tp_dealloc, tuning_dealloc},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec limit_search_spec = {"joules._core.LimitSearch", sizeof(struct tuning), 0,
                                 Py_TPFLAGS_DEFAULT, slots};

PyObject *begin_span(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct run *run;
    struct span_timer timer = {.set_ns = joules_now_ns()};
    if (!PyArg_ParseTuple(args, "O!dd", run_type, &run, &timer.order.steps,
                          &timer.order.duration_s))
        return NULL;
    run->timer = timer;
    return new_ref(Py_None);
}

PyObject *poll_span(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct run *run;
    struct limit_span span;
    double patience_s;
    if (!PyArg_ParseTuple(args, "O!d", run_type, &run, &patience_s))
        return NULL;
    if (!span_timer_poll(&run->timer, &run->tally, &span)) {
        int64_t quiet_ns = joules_now_ns() - max_ns(run->tally.end_ns, run->timer.set_ns);
        return seconds(quiet_ns) > patience_s ? PyTuple_New(0) : new_ref(Py_None);
    }
    return Py_BuildValue("LLdddd", (long long)run->timer.start.end_ns, (long long)run->tally.end_ns,
                         span.steps, span.work, span.time_s, span.scatter);
}
