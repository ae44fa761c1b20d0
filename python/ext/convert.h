/* The C API's values as Python's. Those that return an object return NULL if they raised. */
#ifndef JOULES_PYTHON_CONVERT_H
#define JOULES_PYTHON_CONVERT_H

#include "core.h"

/* Applies a tuple of (str, bytes) pairs. False if it raised. */
bool set_options(joules_config *config, PyObject *options);

/* Drivers do not promise UTF-8, so other bytes become U+FFFD, which prints. NULL is None. */
PyObject *text(const char *string);
/* Keeps every byte, so that the file can be opened. NULL is None. */
PyObject *file_name(const char *path);
/* NaN is None. */
PyObject *figure(double value);
/* Likewise, as an int. */
PyObject *whole(double value);
/* A borrowed reference. */
PyObject *flag(bool value);

/* Takes over `item`. Clears the list if either is missing. */
void append(PyObject **list, PyObject *item);

/* A string as UTF-8 bytes, of which there must be 1 to `max_bytes`. `what` names it in an error. */
PyObject *encode(const char *what, PyObject *name, int max_bytes);
/* The same, with the library's limit for a name. */
PyObject *name_encode(const char *what, PyObject *name);

PyObject *notice_row(const joules_notice *notice);
/* Frees the telemetry. */
PyObject *telemetry_row(joules_telemetry *telemetry);

#endif
