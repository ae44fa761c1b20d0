#include "base/descriptor.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/*
 * New files get the lowest free number, so one this high is not reused between a check and a write.
 * From 64 on, Linux would pause a program that has threads, to enlarge its table.
 */
enum { DISTANT_FD = 48 };

struct descriptor descriptor_keep(int fd)
{
    int moved = fd >= 0 && fd < DISTANT_FD ? fcntl(fd, F_DUPFD_CLOEXEC, DISTANT_FD) : -1;
    if (moved >= 0) {
        close(fd);
        fd = moved;
    }
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return (struct descriptor){-1};
    return (struct descriptor){fd, status.st_dev, status.st_ino, status.st_mode};
}

bool descriptor_is_ours(const struct descriptor *descriptor)
{
    struct stat status;
    return descriptor->fd >= 0 && fstat(descriptor->fd, &status) == 0 &&
           status.st_dev == descriptor->device && status.st_ino == descriptor->inode;
}

void descriptor_close(struct descriptor *descriptor)
{
    if (descriptor_is_ours(descriptor))
        close(descriptor->fd);
    descriptor->fd = -1;
}
