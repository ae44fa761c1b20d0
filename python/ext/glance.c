/* A window's energies alone, for adapters that return them from every iteration of a loop. */
#include "convert.h"

PyObject *glance(const struct run *run, joules_window *window, PyObject *positions)
{
    if (!PyDict_Check(positions))
        return PyErr_Format(PyExc_TypeError, "positions must be a dict, not %R", positions);
    joules_result *results = run_new_results(run);
    if (!results)
        return NULL;
    int error = joules_window_peek(window, results, results + 1);
    PyObject *energies = error ? raise_error(error, NULL) : PyDict_New();

    bool complete = true, reached = true;
    PyObject *key, *position;
    for (Py_ssize_t next = 0; energies && PyDict_Next(positions, &next, &key, &position);) {
        size_t device = PyLong_AsSize_t(position);
        PyObject *energy = NULL;
        if (device < joules_meter_device_count(run->meter)) {
            const joules_result *result = &results[1 + device];
            complete &= result->complete;
            reached &= joules_meter_reached_ns(run->meter, device) > result->start_ns;
            energy = PyFloat_FromDouble(result->energy_j);
        } else {
            raise_error(JOULES_ENODEV, NULL);
        }
        if (!energy || PyDict_SetItem(energies, key, energy) < 0)
            Py_CLEAR(energies);
        Py_XDECREF(energy);
    }
    PyObject *figures = energies ? Py_BuildValue("dNOO", results[0].duration_s, energies,
                                                 flag(complete), flag(reached))
                                 : NULL;
    PyMem_Free(results);
    return figures;
}
