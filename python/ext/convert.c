#include "convert.h"

#include <string.h>

enum { MAX_NAME_BYTES = 1024 };

bool set_options(joules_config *config, PyObject *options)
{
    for (Py_ssize_t i = 0; i < PyTuple_Size(options); i++) {
        const char *key, *value;
        if (!PyArg_ParseTuple(PyTuple_GetItem(options, i), "sy", &key, &value))
            return false;
        int error = joules_config_set(config, key, value);
        if (error)
            return raise_error(error, joules_last_error());
    }
    return true;
}

PyObject *text(const char *string)
{
    return string ? PyUnicode_DecodeUTF8(string, (Py_ssize_t)strlen(string), "replace")
                  : new_ref(Py_None);
}

PyObject *file_name(const char *path)
{
    return path ? PyUnicode_DecodeFSDefault(path) : new_ref(Py_None);
}

PyObject *figure(double value)
{
    return isnan(value) ? new_ref(Py_None) : PyFloat_FromDouble(value);
}

PyObject *whole(double value)
{
    return isnan(value) ? new_ref(Py_None) : PyLong_FromDouble(value);
}

PyObject *flag(bool value)
{
    return value ? Py_True : Py_False;
}

void append(PyObject **list, PyObject *item)
{
    if (!item || PyList_Append(*list, item) < 0)
        Py_CLEAR(*list);
    Py_XDECREF(item);
}

PyObject *encode(const char *what, PyObject *name, int max_bytes)
{
    if (!PyUnicode_Check(name))
        return PyErr_Format(PyExc_TypeError, "%s must be a string, not %R", what, name);
    PyObject *encoded = PyUnicode_AsUTF8String(name);
    char *bytes;
    Py_ssize_t length;
    if (!encoded || PyBytes_AsStringAndSize(encoded, &bytes, &length) < 0)
        return NULL;
    if (length == 0 || length > max_bytes || strlen(bytes) != (size_t)length) {
        Py_DECREF(encoded);
        return PyErr_Format(PyExc_ValueError, "%s must have 1 to %d bytes, and no NUL", what,
                            max_bytes);
    }
    return encoded;
}

PyObject *name_encode(const char *what, PyObject *name)
{
    return encode(what, name, MAX_NAME_BYTES);
}

PyObject *notice_row(const joules_notice *notice)
{
    return Py_BuildValue("NNOss", text(notice->message), text(notice->fix), flag(notice->warning),
                         notice->sensor, notice->code);
}

PyObject *telemetry_row(joules_telemetry *t)
{
    PyObject *reasons = t->has_throttle_reasons ? PyList_New(0) : new_ref(Py_None);
    for (unsigned bit = 1; reasons && t->has_throttle_reasons && joules_throttle_name(bit);
         bit <<= 1)
        if (t->throttle_reasons & bit)
            append(&reasons, text(joules_throttle_name(bit)));

    PyObject *processes = t->has_processes ? PyList_New(0) : new_ref(Py_None);
    for (size_t i = 0; processes && i < t->process_count; i++) {
        const joules_process *p = &t->processes[i];
        append(&processes, Py_BuildValue("iNNO", p->pid, text(*p->name ? p->name : NULL),
                                         figure(p->memory_bytes), flag(p->graphics)));
    }
    PyObject *row = Py_BuildValue("dNNNNNNNNNONN", (double)t->time_ns / 1e9,
                                  figure(t->utilization_pct), figure(t->memory_utilization_pct),
                                  figure(t->memory_total_bytes), figure(t->memory_free_bytes),
                                  figure(t->memory_used_bytes), figure(t->temperature_c),
                                  figure(t->graphics_clock_mhz), figure(t->memory_clock_mhz),
                                  figure(t->power_limit_w), flag(t->lost), reasons, processes);
    free(t);
    return row;
}
