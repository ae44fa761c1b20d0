#include "net/system.h"

#include "base/os.h"

bool thread_detach(const char *name, void *(*run)(void *), void *argument)
{
    pthread_t thread;
    return thread_start(&thread, name, run, argument) && pthread_detach(thread) == 0;
}

long caller_uid(int fd)
{
    uid_t uid = 0;
    return socket_peer(fd, &uid) && uid != (uid_t)-1 ? (long)uid : -1;
}
