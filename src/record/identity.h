/* Where this process stands in a larger job, as far as its environment says. */
#ifndef JOULES_RECORD_IDENTITY_H
#define JOULES_RECORD_IDENTITY_H

struct identity {
    char host[256];
    const char *job; /* NULL outside a job. */
    long rank;       /* -1 without a launcher. */
};

struct identity identity_find(void);

#endif
