/* A meter's devices are fixed, and so are a record's, so a new device needs a new process. */
#include "net/device_search.h"

#include "base/duration.h"
#include "base/os.h"
#include "render/message.h"
#include "sensor/sysfs.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A driver is most likely to be late just after the machine has started. */
#define FIRST_GAP_NS (2 * NS_PER_S)
#define LONGEST_GAP_NS (60 * NS_PER_S)

static struct {
    char *program;
    struct hardware_wish wish;
    size_t known_count;
    atomic_bool found;
} search;

static size_t count_devices(const struct hardware *hardware)
{
    size_t count = 0;
    for (size_t i = 0; i < hardware->port_count; i++)
        count += !hardware->ports[i].channel.inside;
    return count;
}

static bool reports_a_hang(struct notices *notices)
{
    const joules_notice *notice;
    for (size_t i = 0; (notice = notices_at(notices, i)); i++)
        if (strcmp(notice->code, "hung") == 0)
            return true;
    return false;
}

static void *keep_searching(void *unused)
{
    /* Each look at a driver that hangs would leave a thread behind. */
    bool hung = false;
    for (int64_t gap_ns = FIRST_GAP_NS; !search.found && !hung;
         gap_ns = min_ns(2 * gap_ns, LONGEST_GAP_NS)) {
        sleep_until_ns(joules_now_ns() + gap_ns);
        struct hardware hardware;
        struct notices notices = {0};
        hardware_open_as(&hardware, search.wish, &notices);
        bool more = count_devices(&hardware) > search.known_count;
        hung = reports_a_hang(&notices);
        hardware_close(&hardware);
        notices_free(&notices);
        search.found = more;
    }
    return unused;
}

void device_search_start(const struct hardware *known)
{
    search.wish = known->wish;
    search.known_count = count_devices(known);
    /* macOS has no such link, and no driver that comes late. */
    search.program = sysfs_resolve("/proc/self/exe");
    if (search.program)
        thread_start_detached("joules-search", keep_searching, NULL);
}

bool device_search_has_found(void)
{
    return search.found;
}

void device_search_restart(char **argv)
{
    size_t count = 0;
    while (argv[count])
        count++;
    char **words = (char **)calloc(count + 2, sizeof *words);
    if (words) {
        words[0] = search.program;
        memcpy((void *)(words + 1), (void *)argv, count * sizeof *words);
        execv(search.program, words);
    }
    say("cannot start %s again: %s", search.program, strerror(errno));
    free((void *)words);
}
