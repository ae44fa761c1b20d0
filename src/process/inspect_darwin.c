/* Only root may ask about another user's process. */
#include "process/inspect.h"

#include <errno.h>
#include <libproc.h>
#include <limits.h>

int inspect_start(pid_t pid, uint64_t *start_mark)
{
    struct proc_bsdinfo info;
    if (proc_pidinfo(pid, PROC_PIDTBSDINFO, 0, &info, sizeof info) != sizeof info)
        return errno; /* ESRCH for a zombie too. */
    *start_mark = info.pbi_start_tvsec * 1000000 + info.pbi_start_tvusec;
    return 0;
}

bool inspect_facts(pid_t pid, struct process_facts *facts)
{
    struct proc_bsdinfo info;
    if (proc_pidinfo(pid, PROC_PIDTBSDINFO, 0, &info, sizeof info) != sizeof info)
        return false;
    *facts = (struct process_facts){info.pbi_ruid, pid};
    return true;
}

/* libproc gives the program alone. */
void inspect_arguments(pid_t pid, struct text *out)
{
    char path[PATH_MAX] = {0};
    if (proc_pidpath(pid, path, sizeof path) > 0)
        text_add(out, path);
}
