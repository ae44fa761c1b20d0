/* Behaves as the CUDA toolkit's stub does, for machines that lack the real one. */
#include <stdio.h>

enum { DRIVER_NOT_LOADED = 9 };

int nvmlInit_v2(void)
{
    puts("WARNING: this libnvidia-ml.so is a stub library");
    return DRIVER_NOT_LOADED;
}
