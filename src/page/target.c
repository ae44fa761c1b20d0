#include "page/target.h"

#include "record/output.h"

#include <errno.h>
#include <string.h>

static bool conclude_writing(const struct target *target, struct text *why)
{
    if (target->error)
        text_printf(why, "cannot write '%s': %s; give a file that can be written", target->path,
                    strerror(target->error));
    return !target->error;
}

bool target_open(struct target *target, const char *path, struct text *why)
{
    *target = (struct target){path, stdout};
    if (strcmp(path, "-") == 0)
        return true;
    if (!output_may_replace(path, why))
        return false;
    output_make_directories(path);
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
    return conclude_writing(target, why);
}
