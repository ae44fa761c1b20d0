/* Where this process stands in a larger job, as far as its environment says. */
#ifndef JOULES_RECORD_IDENTITY_H
#define JOULES_RECORD_IDENTITY_H

#include <stdbool.h>

/* An unknown text is NULL, and an unknown number -1. */
struct identity {
    char host[256];
    const char *launcher; /* The innermost. */
    const char *job;      /* The scheduler's id, or else the launcher's. */
    char launch[128];     /* The same in all the ranks that were started together; or empty. */
    long rank, world_size;
    long local_rank, local_size;
    long node_rank, node_count;
    long requeues, restarts; /* Of the job by its scheduler, and of its ranks by their launcher. */
    long allocated_nodes;    /* Known to a batch script, which may use them all. */
    long command_nodes;      /* The least that the measured command's work spans. */
};

struct identity identity_find(void);

/* Leaves the ranks out, so that readers count the nodes' records and miss no rank's. */
void identity_stand_for_node(struct identity *identity);

static inline bool identity_has_peers(const struct identity *identity)
{
    return identity->rank >= 0 && identity->world_size > 1;
}

#endif
