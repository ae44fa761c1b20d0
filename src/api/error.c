#include "api/error.h"

#include "joules.h"

#include <stdio.h>

static _Thread_local char last_error[1536];

const char *joules_strerror(int error)
{
    switch (error) {
#define CASE(name, value, text)                                                                    \
    case name:                                                                                     \
        return text;
        JOULES_ERRORS(CASE)
    default:
        return error == 0 ? "success" : "unknown error";
    }
}

const char *joules_last_error(void)
{
    return last_error;
}

int keep_error(int error, struct text *why)
{
    if (error)
        snprintf(last_error, sizeof last_error, "%s",
                 why->length > 0 ? why->bytes : joules_strerror(error));
    text_free(why);
    return error;
}
