#include "base/timestamp.h"

#include "base/duration.h"

#include <stdio.h>
#include <time.h>

struct timestamp timestamp(int64_t wall_ns, enum timestamp_form form)
{
    time_t whole_s = (time_t)(wall_ns / NS_PER_S);
    struct tm utc = {0};
    gmtime_r(&whole_s, &utc);
    struct timestamp stamp = {""};
    size_t length = strftime(stamp.text, sizeof stamp.text,
                             form == TIMESTAMP_ISO       ? "%Y-%m-%dT%H:%M:%S"
                             : form == TIMESTAMP_SECONDS ? "%Y-%m-%d %H:%M:%S UTC"
                                                         : "%Y-%m-%d %H:%M UTC",
                             &utc);
    if (form == TIMESTAMP_ISO)
        snprintf(stamp.text + length, sizeof stamp.text - length, ".%03dZ",
                 (int)(wall_ns % NS_PER_S / NS_PER_MS));
    return stamp;
}
