#include "transcript.h"

#include <string.h>

static void a_pattern_replaces_detection(void **state)
{
    (void)state;
    assert_steps("tick ([0-9]+)", "step 1 loss 2.0\ntick 5\ntick 5\ntick 8\n", "5 8+3");
    assert_steps("eval step \\d+", "eval step 1/2\neval step 2/2\neval step 1/3\n", "1 2+1 1+1");
    assert_steps("(\\d+)/9", "\r0%|  | 0/9 [00:00<?, ?it/s]\r11%|# | 1/9 [00:01<00:08]", "1");
}

static void the_number_is_in_the_first_capture_group(void **state)
{
    (void)state;
    assert_steps("^(?:gen|pop)\\w*\\s+\\d+\\s(\\d+)", "generation 7 42\n", "42");
    assert_steps("g[\\d,]+ \\((\\S+)\\)", "g1,2 (#17)\n", "17");
    assert_steps("[[:alpha:](]+ (\\d+)", "x( 3\n", "3");
    assert_steps(".*(\\d+) done", "job 123 done\n", "123");
    assert_steps("tick( \\d+)?", "tick\n", "");
    assert_steps("tick", "tick 4\n", "");
}

static void anchors_counts_and_choices_work(void **state)
{
    (void)state;
    assert_steps("\\bit (\\d+)$", "bit 1\nit 2 x\nan it 3\n", "3");
    assert_steps("^(\\d+ ){3}", "1 22 333 4\n1 2\n", "333");
    assert_steps("(?:a|bc){2,3}=(\\d{1,2})\\>", "a=1\nabc=234\nbca=5\n", "5");
    assert_steps("(?:\\b)*x{0}n(\\d)", "n1\n", "1");
}

static void assert_refused(const char *pattern, const char *cause)
{
    char why[256] = "";
    assert_null(step_scanner_new(pattern, NULL, NULL, why, sizeof why));
    assert_non_null(strstr(why, "invalid step pattern: "));
    assert_non_null(strstr(why, cause));
}

static void an_invalid_pattern_names_its_cause(void **state)
{
    (void)state;
    assert_refused("step (\\d+", "(");
    assert_refused("step [0-9", "[");
    assert_refused("step \\", "ackslash");
    assert_refused("", "empty");
    assert_refused("(?<=step )\\d+", "look-arounds");
    assert_refused("step.*?(\\d+)", "lazy");
    assert_refused("{\"step\": (\\d+)", "put \\ before it");
    assert_refused("x{3,2}", "a count is written");
    assert_refused("[\\D]", "inside [ ]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pattern_replaces_detection),
        cmocka_unit_test(the_number_is_in_the_first_capture_group),
        cmocka_unit_test(anchors_counts_and_choices_work),
        cmocka_unit_test(an_invalid_pattern_names_its_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
