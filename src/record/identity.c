#include "record/identity.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The names of each launcher's variables. */
struct launcher_variables {
    const char *name;
    const char *mark; /* Tells it from others that set the same rank. */
    const char *rank, *world_size, *local_rank, *local_size, *node_rank, *node_count, *id;
};

/* The innermost first: under mpirun in an allocation, Slurm's rank is the node's. */
static const struct launcher_variables launchers[] = {
    {"torchrun", "TORCHELASTIC_RUN_ID", "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE",
     "GROUP_RANK", "GROUP_WORLD_SIZE", "TORCHELASTIC_RUN_ID"},
    {"deepspeed", "CROSS_RANK", "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_SIZE", "CROSS_RANK",
     "CROSS_SIZE"},
    {"environment", NULL, "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "NODE_RANK"},
    {"openmpi", NULL, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK",
     "OMPI_COMM_WORLD_LOCAL_SIZE", .id = "PMIX_NAMESPACE"},
    {"mpich", "MPI_LOCALRANKID", "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
    /* srun sets PMI's variables too, to the same values as its own. */
    {"pmi", NULL, "PMI_RANK", "PMI_SIZE"},
    {"pmix", NULL, "PMIX_RANK", .id = "PMIX_NAMESPACE"},
    {"slurm", NULL, "SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID", NULL, "SLURM_NODEID",
     "SLURM_NNODES"},
};

enum { LAUNCHER_COUNT = sizeof launchers / sizeof *launchers };
static const struct launcher_variables *const slurm = &launchers[LAUNCHER_COUNT - 1];

static const char *text_of(const char *variable)
{
    const char *value = variable ? getenv(variable) : NULL;
    return value && *value ? value : NULL;
}

static long number_of(const char *variable)
{
    const char *value = text_of(variable);
    char *end = NULL;
    long number = value ? strtol(value, &end, 10) : -1;
    return value && *end == '\0' && number >= 0 && number < 1L << 30 ? number : -1;
}

/* A batch script, and salloc's shell, have a rank of 0 and a count of tasks, but are no task. */
static bool is_slurm_task(void)
{
    return number_of("SLURM_STEP_ID") >= 0 || number_of(slurm->rank) > 0;
}

static const struct launcher_variables *first_from(const struct launcher_variables *row)
{
    for (; row < launchers + LAUNCHER_COUNT; row++) {
        if (number_of(row->rank) < 0 || (row->mark && !text_of(row->mark)))
            continue;
        bool echoes_slurm = !row->local_rank && number_of(row->rank) == number_of(slurm->rank);
        return echoes_slurm && is_slurm_task() ? slurm : row;
    }
    return NULL;
}

/*
 * Scripts often copy their launcher's rank to RANK. Some do so before it starts, and then all its
 * tasks have 0.
 */
static bool is_copied(const struct launcher_variables *inner,
                      const struct launcher_variables *outer)
{
    long rank = number_of(inner->rank), size = number_of(inner->world_size);
    long outer_size = outer == slurm && !is_slurm_task() ? -1 : number_of(outer->world_size);
    return outer_size > 1 && (size < 0 || size == outer_size) &&
           (rank == 0 || rank == number_of(outer->rank));
}

static const struct launcher_variables *innermost(void)
{
    const struct launcher_variables *inner = first_from(launchers);
    bool anonymous = inner && strcmp(inner->name, "environment") == 0;
    const struct launcher_variables *outer = anonymous ? first_from(inner + 1) : NULL;
    return outer && is_copied(inner, outer) ? outer : inner;
}

/* torchrun's id is "none" unless it was given one. */
static const char *id_of(const struct launcher_variables *launcher)
{
    const char *id = launcher ? text_of(launcher->id) : NULL;
    return id && strcmp(id, "none") != 0 ? id : NULL;
}

static void name_launch(struct identity *identity, const struct launcher_variables *launcher)
{
    const char *id = id_of(launcher), *step = text_of("SLURM_STEP_ID");
    if (id) {
        snprintf(identity->launch, sizeof identity->launch, "%s", id);
        return;
    }
    /* mpirun starts its ranks on other nodes through steps, but on its own node may not. */
    bool own_step = step && (launcher == slurm || strcmp(launcher->rank, "RANK") == 0);
    char again[32] = "";
    if (identity->requeues > 0)
        snprintf(again, sizeof again, "-r%ld", identity->requeues);
    if (identity->job)
        snprintf(identity->launch, sizeof identity->launch, "%.60s%s%.20s%s", identity->job,
                 own_step ? "." : "", own_step ? step : "", again);
}

struct identity identity_find(void)
{
    static const struct launcher_variables none;
    static const char *const job_variables[] = {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", NULL};
    const struct launcher_variables *launcher = innermost();
    const struct launcher_variables *names =
        launcher && (launcher != slurm || is_slurm_task()) ? launcher : &none;
    struct identity identity = {
        .launcher = launcher ? launcher->name : NULL,
        .rank = launcher ? number_of(launcher->rank) : -1,
        .world_size = number_of(names->world_size),
        .local_rank = number_of(names->local_rank),
        .local_size = number_of(names->local_size),
        .node_rank = number_of(names->node_rank),
        .node_count = number_of(names->node_count),
        /* A prolog has the second name. */
        .requeues = number_of(text_of("SLURM_RESTART_COUNT") ? "SLURM_RESTART_COUNT"
                                                             : "SLURM_JOB_RESTART_COUNT"),
        .restarts = number_of("TORCHELASTIC_RESTART_COUNT"),
        .allocated_nodes = is_slurm_task() ? -1 : number_of("SLURM_JOB_NUM_NODES"),
        .command_nodes = -1,
    };
    gethostname(identity.host, sizeof identity.host - 1);
    for (const char *const *variable = job_variables; *variable && !identity.job; variable++)
        identity.job = text_of(*variable);
    if (!identity.job)
        identity.job = id_of(launcher);
    if (launcher && identity_has_peers(&identity))
        name_launch(&identity, launcher);
    return identity;
}

void identity_stand_for_node(struct identity *identity)
{
    if (identity_has_peers(identity) && identity->local_size > 0 &&
        (identity->node_count < 0 || identity->node_rank < 0)) {
        identity->node_rank = identity->rank / identity->local_size;
        identity->node_count = (identity->world_size - 1) / identity->local_size + 1;
    }
    identity->rank = identity->local_rank = identity->world_size = -1;
}
