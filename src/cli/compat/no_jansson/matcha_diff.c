#include "cli/compat/matcha.h"
#include "cli/message.h"

int matcha_diff(int argc, char **argv)
{
    (void)argc, (void)argv;
    say("diff needs jansson; install libjansson-dev, or conda-forge's jansson, and build again");
    return STATUS_FAILED;
}
