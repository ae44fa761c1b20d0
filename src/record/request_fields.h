/* What the record's rows say of requests, and of the fit that prices them. */
#ifndef JOULES_RECORD_REQUEST_FIELDS_H
#define JOULES_RECORD_REQUEST_FIELDS_H

#include "base/text.h"
#include "joules.h"

/* The fields of a settled request's `request` row. */
void add_request(struct text *row, const joules_request *request);

/* The fields of a `serving` row. */
void add_serving(struct text *row, joules_meter *meter);

#endif
