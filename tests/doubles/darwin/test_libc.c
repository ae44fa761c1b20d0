/* The stand-ins for glibc's functions, against glibc's. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

static int (*const glibc_strverscmp)(const char *, const char *) = strverscmp;
static void *(*const glibc_memrchr)(const void *, int, size_t) = memrchr;

#include "base/os_darwin.h"

static int sign(int value)
{
    return (value > 0) - (value < 0);
}

static void versions_sort_alike(void **state)
{
    (void)state;
    static const char *const names[] = {
        "",        "PCPU",     "PCPU1",     "PCPU2",      "PCPU10",         "PCPU19",
        "PCPU100", "MCPU1_10", "MCPU1_2",   "MCPU10_1",   "package-2/dram", "package-10",
        "psys",    "PACC_1",   "PACC1_CPU", "PACC1_CPU3", "package-2",
    };
    enum { COUNT = sizeof names / sizeof *names };
    for (size_t i = 0; i < COUNT; i++)
        for (size_t j = 0; j < COUNT; j++)
            assert_int_equal(sign(strverscmp(names[i], names[j])),
                             sign(glibc_strverscmp(names[i], names[j])));
}

static void the_last_byte_is_found_alike(void **state)
{
    (void)state;
    static const char text[] = "\na\xff\0b\n\nc";
    for (size_t length = 0; length <= sizeof text; length++)
        for (int byte = -1; byte < 256; byte++)
            assert_ptr_equal(memrchr(text, byte, length), glibc_memrchr(text, byte, length));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(versions_sort_alike),
                                       cmocka_unit_test(the_last_byte_is_found_alike)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
