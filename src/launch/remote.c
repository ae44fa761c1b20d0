#include "launch/remote.h"

#include "render/message.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum reach {
    ALWAYS,
    UNLESS_ONLY_NODE,      /* Unless this is the one node of an allocation. */
    IF_HOSTS_OR_ALLOCATED, /* If given hosts, or in an allocation of several nodes. */
    IF_HOSTS,
};

/* Lists here are shell patterns, separated by spaces. */
static const struct remote_launcher {
    const char *names;
    enum reach reach;
    const char *host_flags;  /* Their value is a list of hosts, or a file of them. */
    const char *count_flags; /* Their value is a number of nodes. */
} launchers[] = {
    {"sbatch salloc qsub bsub jsrun aprun ssh pdsh clush", ALWAYS},
    {"srun", UNLESS_ONLY_NODE},
    {"mpirun mpirun.* mpiexec mpiexec.* orterun horovodrun", IF_HOSTS_OR_ALLOCATED,
     "-H -host --host -hosts --hosts -f -hostfile --hostfile -machinefile --machinefile"},
    {"deepspeed", IF_HOSTS, "-H --hostfile", "--num_nodes"},
    {"accelerate", IF_HOSTS, "--deepspeed_hostfile", "--num[-_]machines"},
    {"torchrun torch.distributed.run torch.distributed.launch", IF_HOSTS, NULL, "--nnodes"},
};

/* Words that come before the real command. */
static const char preludes[] = "env time nice nohup timeout stdbuf taskset numactl exec sh bash "
                               "python python[0-9]* uv run -* [0-9]*";

static bool is_among(const char *word, const char *patterns)
{
    while (patterns && *patterns) {
        char pattern[32] = "";
        size_t length = strcspn(patterns, " ");
        if (fnmatch(strncat(pattern, patterns, length), word, 0) == 0)
            return true;
        patterns += length + (patterns[length] == ' ');
    }
    return false;
}

static bool names_other_host(const char *hosts)
{
    char own[256] = "";
    gethostname(own, sizeof own - 1);
    for (; *hosts; hosts += strcspn(hosts, ","), hosts += *hosts == ',') {
        size_t length = strcspn(hosts, ":,");
        bool is_own = strncasecmp(hosts, own, length) == 0 && strchr(".", own[length]);
        if (!is_own && strncmp(hosts, "localhost", 9) != 0 && strncmp(hosts, "127.", 4) != 0)
            return true;
    }
    return false;
}

/* "4", or torchrun's "1:4". */
static bool is_several(const char *count)
{
    const char *colon = count ? strchr(count, ':') : NULL;
    return count && strtol(colon ? colon + 1 : count, NULL, 10) > 1;
}

#define BLANKS " \t'\""

/*
 * The least number of nodes that a launcher which leaves this one involves, this one included: 1
 * where that is in doubt. 0 if it stays. `rest` is strtok_r()'s place among its arguments.
 */
static long nodes_reached(const struct remote_launcher *launcher, char **rest)
{
    const char *nodes = getenv("SLURM_JOB_NUM_NODES");
    if (launcher->reach == ALWAYS || (launcher->reach != IF_HOSTS && is_several(nodes)))
        return 2;
    if (launcher->reach == UNLESS_ONLY_NODE)
        return !nodes || !getenv("SLURMD_NODENAME") ? 2 : 0;
    long reached = 0;
    const char *flag = "";
    int values_left = 0;
    for (char *word; (word = strtok_r(NULL, BLANKS, rest));) {
        char *value = word;
        if (*word == '-') {
            flag = strsep(&value, "=");
            values_left = value ? 0 : is_among(flag, "*mca -env -genv") ? 2 : 1;
        } else if (values_left > 0) {
            values_left--;
        } else if (strcmp(word, "launch") != 0) {
            break; /* The program, whose options are its own. */
        }
        if (value && is_among(flag, launcher->count_flags) && is_several(value))
            return strtol(value, NULL, 10);
        /* A file of hosts may list this one alone. */
        if (value && is_among(flag, launcher->host_flags) && names_other_host(value))
            reached = access(value, F_OK) == 0 ? 1 : 2;
    }
    return reached;
}

static const char *remote_launcher_of(char *command, long *nodes)
{
    char *rest = NULL;
    for (char *word = strtok_r(command, BLANKS, &rest); word;
         word = strtok_r(NULL, BLANKS, &rest)) {
        const char *slash = strrchr(word, '/'), *name = slash ? slash + 1 : word;
        for (size_t i = 0; i < sizeof launchers / sizeof *launchers; i++)
            if (is_among(name, launchers[i].names))
                return (*nodes = nodes_reached(&launchers[i], &rest)) > 0 ? name : NULL;
        if (!is_among(name, preludes) && !strchr(word, '='))
            break;
    }
    return NULL;
}

/* Takes the line apart much as a shell would, so that `sh -c 'cd x && srun y'` is seen through. */
static const char *find_remote(char *line, long *nodes)
{
    for (char *continued = line; (continued = strstr(continued, "\\\n"));)
        continued[0] = continued[1] = ' ';
    const char *name = NULL;
    while (line && !name)
        name = remote_launcher_of(strsep(&line, ";&|\n"), nodes);
    return name;
}

/* PBS has a file with a host on each line, and LSF a list of hosts and their slots. */
static bool is_given_several_hosts(void)
{
    char first[256] = "", host[256];
    const char *path = getenv("PBS_NODEFILE"), *slots = getenv("LSB_MCPU_HOSTS");
    bool several = slots && sscanf(slots, "%255s %*s %255s", first, host) == 2;
    FILE *file = path ? fopen(path, "re") : NULL;
    if (!file)
        return several;
    if (fscanf(file, "%255s", first) == 1)
        while (!several && fscanf(file, "%255s", host) == 1)
            several = strcmp(host, first) != 0;
    fclose(file);
    return several;
}

long remote_nodes(char *const *argv, long allocated_nodes, struct text *warnings)
{
    if (allocated_nodes < 0 && is_given_several_hosts())
        allocated_nodes = 2;
    struct text line = {0};
    for (; *argv; argv++)
        text_printf(&line, "%s ", *argv);
    long nodes = 0;
    const char *name = line.bytes ? find_remote(line.bytes, &nodes) : NULL;
    if (name || allocated_nodes > 1)
        message_add(warnings,
                    "warning: %s %s other nodes, and joules sees only this one. Put "
                    "joules inside the launcher, as in 'srun joules run --output "
                    "job-%%j/%%h-%%r.jsonl COMMAND', and merge the records with 'joules report'.",
                    name ? name : "this job", name ? "runs work on" : "has");
    text_free(&line);
    return nodes > allocated_nodes ? nodes : allocated_nodes;
}
