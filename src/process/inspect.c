#include "process/inspect.h"

#include "base/secrets.h"

#include <string.h>
#include <unistd.h>

void inspect_public_arguments(pid_t pid, uid_t owner, struct text *out)
{
    struct text raw = {0};
    inspect_arguments(pid, &raw);
    if (raw.length > 0 && owner != getuid()) {
        /* A process may have given itself a title that holds its whole command line. */
        raw.bytes[strcspn(raw.bytes, " ")] = '\0';
        secrets_add_line(out, base_name(raw.bytes));
        text_add_bytes(out, "", 1);
    } else {
        /* Such a title is padded with NULs. */
        while (raw.length > 0 && raw.bytes[raw.length - 1] == '\0')
            raw.length--;
        const char *before = "";
        for (size_t at = 0; at < raw.length; at += strlen(before) + 1) {
            secrets_add_argument(out, before, raw.bytes + at);
            text_add_bytes(out, "", 1);
            before = raw.bytes + at;
        }
    }
    text_free(&raw);
}
