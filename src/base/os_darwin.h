/*
 * What glibc's headers give and macOS's do not. The build includes this ahead of every file there,
 * so the rest of the code is written once. The names are macros, in case macOS gains them.
 */
#ifndef JOULES_BASE_OS_DARWIN_H
#define JOULES_BASE_OS_DARWIN_H

#include <langinfo.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h> /* getentropy() */
#include <unistd.h>
#include <xlocale.h> /* The _l functions of the headers above. */

/* Without the flag, \b and the like are plain letters. */
#define regcomp(regex, pattern, flags) regcomp(regex, pattern, (flags) | REG_ENHANCED)
#define fdatasync fsync
#define memrchr darwin_memrchr
#define secure_getenv darwin_secure_getenv
#define strverscmp darwin_strverscmp

static inline void *memrchr(const void *bytes, int byte, size_t length)
{
    while (length-- > 0)
        if (((const unsigned char *)bytes)[length] == (unsigned char)byte)
            return (char *)bytes + length;
    return NULL;
}

static inline char *secure_getenv(const char *name)
{
    return issetugid() ? NULL : getenv(name);
}

/* Unlike glibc's, it takes no account of leading zeros. */
static inline int strverscmp(const char *a, const char *b)
{
    int in_number = 0;
    for (; *a && *a == *b; a++, b++)
        in_number = *a >= '0' && *a <= '9';
    size_t a_digits = strspn(a, "0123456789"), b_digits = strspn(b, "0123456789");
    if (a_digits != b_digits && (in_number || (a_digits > 0 && b_digits > 0)))
        return a_digits < b_digits ? -1 : 1;
    return (unsigned char)*a - (unsigned char)*b;
}

#endif
