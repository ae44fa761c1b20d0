#include "sensor/shortage.h"

static _Thread_local bool was_short;

int shortage_note(int error)
{
    was_short |= error == ENOMEM || error == EMFILE || error == ENFILE;
    return error;
}

bool shortage_take(void)
{
    bool answer = was_short;
    was_short = false;
    return answer;
}
