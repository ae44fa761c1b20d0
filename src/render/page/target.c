#include "render/page/target.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool conclude_writing(const struct target *target, struct text *why)
{
    if (target->error)
        text_printf(why, "cannot write '%s': %s; give a file that can be written", target->path,
                    strerror(target->error));
    return !target->error;
}

/* NULL where the file has to be written in place. */
static FILE *open_draft(struct target *target)
{
    struct stat status;
    if (stat(target->path, &status) != 0 || !S_ISREG(status.st_mode) ||
        access(target->path, W_OK) != 0 || !(target->real_path = realpath(target->path, NULL)))
        return NULL;
    int fd = output_draft(target->real_path, status.st_mode & 0777, &target->draft);
    if (fd < 0)
        text_clear(&target->draft);
    return fd < 0 ? NULL : fdopen(fd, "w");
}

bool target_open(struct target *target, const char *path, struct file_kind kind, struct text *why)
{
    *target = (struct target){path, stdout};
    if (strcmp(path, "-") == 0 || output_names(path, STDOUT_FILENO))
        return true;
    if (!output_may_replace(path, kind, why))
        return false;
    output_make_directories(path);
    if (!(target->file = open_draft(target)))
        target->file = fopen(path, "w");
    target->error = target->file ? 0 : errno;
    return conclude_writing(target, why);
}

void target_take(struct target *target, struct text *text)
{
    if (!target->error && text->failed)
        target->error = ENOMEM;
    if (!target->error && fwrite(text_string(text), 1, text->length, target->file) < text->length)
        target->error = errno;
    text_clear(text);
}

bool target_close(struct target *target, struct text *why)
{
    if ((target->file == stdout ? fflush(stdout) : fclose(target->file)) != 0 && !target->error)
        target->error = errno;
    if (target->draft.length > 0)
        target->error = output_conclude_draft(&target->draft, target->real_path, target->error);
    text_free(&target->draft);
    free(target->real_path);
    return conclude_writing(target, why);
}
