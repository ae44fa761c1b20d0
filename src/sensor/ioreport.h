/*
 * Apple's IOReport: a private library, so its functions and CoreFoundation's are declared by hand.
 * This file owns every reference, and gives out plain values.
 */
#ifndef JOULES_SENSOR_IOREPORT_H
#define JOULES_SENSOR_IOREPORT_H

#include "base/notices.h"

struct ioreport;

struct ioreport_item {
    char name[64];             /* Not unique. */
    uint64_t provider, number; /* Together they identify the counter; 0 if unknown. */
    double unit_j;             /* 0 if it is no unit of energy that we know. */
    int64_t value;
    int64_t stamp_ns; /* When its driver says that it was published; or 0. Not to be trusted. */
};

/* Subscribes to the energy channels. NULL, with a notice unless the system has no IOReport. */
struct ioreport *ioreport_open(struct notices *notices);
void ioreport_close(struct ioreport *report);

/* Replaces the sample, which takes milliseconds. Returns its number of items; 0 on failure. */
size_t ioreport_sample(struct ioreport *report);

/* False if the item has no name or no value. */
bool ioreport_item(const struct ioreport *report, size_t position, struct ioreport_item *item);

#endif
