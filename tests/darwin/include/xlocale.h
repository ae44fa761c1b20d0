#include "libsystem.h"
