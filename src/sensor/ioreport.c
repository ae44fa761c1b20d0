#include "sensor/ioreport.h"

#include "sensor/shortage.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Neither is a file: they are in the loader's cache. A bare name would be sought in the cwd too. */
#define IOREPORT "/usr/lib/libIOReport.dylib"
#define FOUNDATION "/System/Library/Frameworks/CoreFoundation.framework/CoreFoundation"

enum { UTF8 = 0x08000100 };
#define INVALID_VALUE INT64_MIN

/* What a Create or Copy returns is ours to release. What a Get returns dies with its container. */
typedef const void *ref;

#define FOUNDATION_CALLS(X)                                                                        \
    X(void, CFRelease, ref)                                                                        \
    X(ref, CFStringCreateWithCString, ref, const char *, uint32_t)                                 \
    X(unsigned char, CFStringGetCString, ref, char *, long, uint32_t)                              \
    X(ref, CFDictionaryCreateMutableCopy, ref, long, ref)                                          \
    X(ref, CFDictionaryGetValue, ref, ref)                                                         \
    X(long, CFArrayGetCount, ref)                                                                  \
    X(ref, CFArrayGetValueAtIndex, ref, long)                                                      \
    X(unsigned long, CFGetTypeID, ref)                                                             \
    X(unsigned long, CFDataGetTypeID, void)                                                        \
    X(long, CFDataGetLength, ref)                                                                  \
    X(const uint8_t *, CFDataGetBytePtr, ref)

/* The last is libSystem's, which the library depends on. */
#define IOREPORT_CALLS(X)                                                                          \
    X(ref, IOReportCopyChannelsInGroup, ref, ref, uint64_t, uint64_t, uint64_t)                    \
    X(ref, IOReportCreateSubscription, void *, ref, ref *, uint64_t, ref)                          \
    X(ref, IOReportCreateSamples, ref, ref, ref)                                                   \
    X(ref, IOReportChannelGetChannelName, ref)                                                     \
    X(ref, IOReportChannelGetUnitLabel, ref)                                                       \
    X(int64_t, IOReportSimpleGetIntegerValue, ref, int32_t)                                        \
    X(int, mach_timebase_info, struct timebase *)

struct timebase {
    uint32_t numerator, denominator;
};

/* The start of IOReportElement, in XNU's IOKit/IOReportTypes.h. */
struct element {
    uint64_t provider, number, type, stamp_ticks;
};

#define MEMBER(result, name, ...) result (*name)(__VA_ARGS__); /* NOLINT(bugprone-macro-*) */
#define SYMBOL(result, name, ...) {#name, offsetof(struct ioreport, name)},

struct ioreport {
    FOUNDATION_CALLS(MEMBER)
    IOREPORT_CALLS(MEMBER)
    struct timebase timebase;
    ref items_key, elements_key;
    ref wanted, subscription, sample;
    ref items; /* The sample's. */
};

static const struct symbol {
    const char *name;
    size_t offset;
} foundation_symbols[] = {FOUNDATION_CALLS(SYMBOL){0}},
  ioreport_symbols[] = {IOREPORT_CALLS(SYMBOL){0}};

/* Returns the name of the first that is missing, or NULL. */
static const char *bind_all(struct ioreport *report, void *library, const struct symbol *symbol)
{
    do {
        void *address = library ? dlsym(library, symbol->name) : NULL;
        if (!address)
            return symbol->name;
        memcpy((char *)report + symbol->offset, (void *)&address, sizeof address);
    } while ((++symbol)->name);
    return NULL;
}

static void release(const struct ioreport *report, ref object)
{
    if (object)
        report->CFRelease(object);
}

static bool subscribe(struct ioreport *report, struct notices *notices)
{
    ref group = report->CFStringCreateWithCString(NULL, "Energy Model", UTF8);
    ref listed = group ? report->IOReportCopyChannelsInGroup(group, NULL, 0, 0, 0) : NULL;
    release(report, group);
    if (!listed) {
        notices_note(notices, "apple", "absent", "Measuring needs Apple silicon, outside a VM.",
                     "This Mac has no energy model in IOReport.");
        return false;
    }
    report->wanted = report->CFDictionaryCreateMutableCopy(NULL, 0, listed);
    release(report, listed);
    report->items_key = report->CFStringCreateWithCString(NULL, "IOReportChannels", UTF8);
    report->elements_key = report->CFStringCreateWithCString(NULL, "RawElements", UTF8);

    /* Nobody knows whose this is. Keeping it wastes a little memory; releasing it could crash. */
    ref granted = NULL;
    if (report->wanted && report->items_key && report->elements_key)
        report->subscription =
            report->IOReportCreateSubscription(NULL, report->wanted, &granted, 0, NULL);
    if (!report->subscription)
        notices_warn(notices, "apple", "denied", "If joules runs in a sandbox, run it outside.",
                     "IOReport refused a subscription to its energy model.");
    return report->subscription != NULL;
}

/* The libraries are never unloaded: the host program may be using them too. */
struct ioreport *ioreport_open(struct notices *notices)
{
    void *library = dlopen(IOREPORT, RTLD_NOW | RTLD_LOCAL);
    struct ioreport *report = library ? shortage_check(calloc(1, sizeof *report)) : NULL;
    if (!report)
        return NULL;
    const char *missing = bind_all(report, library, ioreport_symbols);
    if (!missing)
        missing = bind_all(report, dlopen(FOUNDATION, RTLD_NOW | RTLD_LOCAL), foundation_symbols);
    if (missing) {
        notices_warn(notices, "apple", "broken", "Look for a newer joules.",
                     "This version of macOS lacks %s, so its energy cannot be read.", missing);
        free(report);
        return NULL;
    }
    if (subscribe(report, notices)) {
        report->mach_timebase_info(&report->timebase);
        return report;
    }
    ioreport_close(report);
    return NULL;
}

void ioreport_close(struct ioreport *report)
{
    release(report, report->sample);
    release(report, report->subscription);
    release(report, report->wanted);
    release(report, report->items_key);
    release(report, report->elements_key);
    free(report);
}

size_t ioreport_sample(struct ioreport *report)
{
    release(report, report->sample);
    report->sample = report->IOReportCreateSamples(report->subscription, report->wanted, NULL);
    report->items =
        report->sample ? report->CFDictionaryGetValue(report->sample, report->items_key) : NULL;
    return report->items ? (size_t)report->CFArrayGetCount(report->items) : 0;
}

static double unit_j(const struct ioreport *report, ref label)
{
    static const struct {
        const char *name;
        double size_j;
    } units[] = {{"mJ", 1e-3}, {"uJ", 1e-6}, {"nJ", 1e-9}};
    char padded[32], name[32];
    if (!label || !report->CFStringGetCString(label, padded, sizeof padded, UTF8) ||
        sscanf(padded, "%31s %c", name, &(char){0}) != 1)
        return 0;
    for (size_t i = 0; i < sizeof units / sizeof *units; i++)
        if (strcmp(name, units[i].name) == 0)
            return units[i].size_j;
    return 0;
}

static void read_element(const struct ioreport *report, ref channel, struct ioreport_item *item)
{
    struct element element;
    ref data = report->CFDictionaryGetValue(channel, report->elements_key);
    if (!data || report->CFGetTypeID(data) != report->CFDataGetTypeID() ||
        report->CFDataGetLength(data) < (long)sizeof element)
        return;
    memcpy(&element, report->CFDataGetBytePtr(data), sizeof element);
    item->provider = element.provider;
    item->number = element.number;

    /* Mach ticks, which count on the system clock. */
    uint64_t scaled;
    if (report->timebase.denominator > 0 &&
        !__builtin_mul_overflow(element.stamp_ticks, report->timebase.numerator, &scaled))
        item->stamp_ns = (int64_t)(scaled / report->timebase.denominator);
}

bool ioreport_item(const struct ioreport *report, size_t position, struct ioreport_item *item)
{
    *item = (struct ioreport_item){0};
    ref channel = report->CFArrayGetValueAtIndex(report->items, (long)position);
    ref name = channel ? report->IOReportChannelGetChannelName(channel) : NULL;
    if (!name || !report->CFStringGetCString(name, item->name, sizeof item->name, UTF8))
        return false;
    item->unit_j = unit_j(report, report->IOReportChannelGetUnitLabel(channel));
    item->value = report->IOReportSimpleGetIntegerValue(channel, 0);
    read_element(report, channel, item);
    return item->value != INVALID_VALUE;
}
