#include "record/identity.h"

#include <stdlib.h>
#include <unistd.h>

static const char *const job_variables[] = {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", NULL};
/* The innermost launcher first: under mpirun in an allocation, Slurm's rank is the node's. */
static const char *const rank_variables[] = {"RANK",      "OMPI_COMM_WORLD_RANK", "PMI_RANK",
                                             "PMIX_RANK", "SLURM_PROCID",         NULL};

static const char *first_set(const char *const *variables)
{
    for (; *variables; variables++) {
        const char *value = getenv(*variables);
        if (value && *value)
            return value;
    }
    return NULL;
}

struct identity identity_find(void)
{
    struct identity identity = {.job = first_set(job_variables), .rank = -1};
    gethostname(identity.host, sizeof identity.host - 1);
    const char *rank = first_set(rank_variables);
    if (rank) {
        char *end = NULL;
        long number = strtol(rank, &end, 10);
        identity.rank = *end == '\0' && number >= 0 ? number : -1;
    }
    return identity;
}
