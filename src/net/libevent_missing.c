/* What a build without libevent has in place of the servers. */
#include "net/relay.h"

const char *http_missing(void)
{
    return "libevent (Debian and Ubuntu: libevent-dev; Fedora: libevent-devel; conda-forge and "
           "Homebrew: libevent)";
}

bool http_start(int fd, int64_t idle_ns, http_handler *handler, void *context)
{
    (void)fd, (void)idle_ns, (void)handler, (void)context;
    return false;
}

bool relay_start(int fd, joules_machine *machine, const struct relay_settings *settings,
                 struct relay_offer *offer)
{
    (void)fd, (void)machine, (void)settings, (void)offer;
    return false;
}
