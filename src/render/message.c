#include "render/message.h"

#include "base/os.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char *program_name = "joules";

bool write_all(int fd, const char *bytes, size_t length)
{
    while (length > 0) {
        ssize_t written = write_without_signal(fd, bytes, length);
        if (written >= 0) {
            bytes += written;
            length -= (size_t)written;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){fd, POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            return false;
        }
    }
    return true;
}

__attribute__((format(printf, 2, 0))) static void add_line(struct text *out, const char *format,
                                                           va_list arguments)
{
    char *line;
    if (vasprintf(&line, format, arguments) < 0)
        return;
    text_printf(out, "%s: ", program_name);
    text_add_printable(out, line);
    text_add(out, "\n");
    free(line);
}

void message_add(struct text *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_line(out, format, arguments);
    va_end(arguments);
}

void message_add_notice(struct text *out, const joules_notice *notice)
{
    size_t length = strlen(notice->message);
    const char *joint = length > 0 && notice->message[length - 1] == '.' ? " " : ". ";
    message_add(out, "%s: %s%s%s", notice->warning ? "warning" : "note", notice->message,
                notice->fix[0] ? joint : "", notice->fix);
}

void message_print(const struct text *lines)
{
    write_all(STDERR_FILENO, lines->bytes, lines->length);
}

void say(const char *format, ...)
{
    struct text line = {0};
    va_list arguments;
    va_start(arguments, format);
    add_line(&line, format, arguments);
    va_end(arguments);
    message_print(&line);
    text_free(&line);
}
