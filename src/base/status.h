/* Exit statuses. The last three are the shell's. */
#ifndef JOULES_BASE_STATUS_H
#define JOULES_BASE_STATUS_H

enum {
    STATUS_FAILED = 1,
    STATUS_USAGE = 2,
    STATUS_NOT_EXECUTABLE = 126,
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNALLED = 128, /* Plus the signal's number. */
};

#endif
