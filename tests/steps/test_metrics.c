#include "transcript.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CAPACITY 4

static void assert_metrics(const char *line, const char *expected)
{
    struct step_metric metrics[CAPACITY];
    size_t count = step_metrics(line, strlen(line), metrics, CAPACITY);
    char found[512] = "";
    char *at = found;
    for (size_t i = 0; i < count; i++)
        at += sprintf(at, "%s%s=%g", i ? " " : "", metrics[i].name, metrics[i].value);
    assert_string_equal(found, expected);
}

static void pairs_are_named_after_their_key_and_unit(void **state)
{
    (void)state;
    assert_metrics("step:2/20 train_loss:16.74 train_time:356ms",
                   "train_loss=16.74 train_time_ms=356");
    assert_metrics("acc=91%,Val.Loss = -1.5e-3 (lr__0_:\t2E2)", "acc=91 val_loss=-0.0015 lr_0=200");
    assert_metrics("{'loss': 2.3, \"train/lr\": 1e-4, 'step': 4}", "loss=2.3 train_lr=0.0001");
}

static void other_text_is_left_out(void **state)
{
    (void)state;
    assert_metrics("loss 2.3 img/s: 62.5 'lr': 0.1 a=nan b=1e999 c=", "");
    assert_metrics("iter=3 energy:154.0J/step avg_power:508W Total=9", "");
    assert_metrics("[train.py:12] eta: 1:02:03 tokens: 12,345.5 a=1,b=2", "tokens=12345.5 a=1 b=2");
    assert_metrics("loss=1 loss=2", "loss=1");
    assert_metrics("a=1 b=2 c=3 d=4 e=5", "a=1 b=2 c=3 d=4");
    assert_metrics("a234567890123456789012345678901234567890123456789012345678901234=1 b=2", "b=2");
}

static void values_are_rounded_as_strtod_rounds_them(void **state)
{
    (void)state;
    const char *lines[] = {"x=0.1",         "x=1.4994348287582397",
                           "x=0.000012345", "x=1.021438E+01",
                           "x=3e-300",      "x=123456789012345678901234567890123456789012345.5",
                           "x=0.0e99"};
    for (size_t i = 0; i < sizeof lines / sizeof lines[0]; i++) {
        struct step_metric metric;
        assert_int_equal(step_metrics(lines[i], strlen(lines[i]), &metric, 1), 1);
        assert_true(metric.value == strtod(lines[i] + 2, NULL));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pairs_are_named_after_their_key_and_unit),
        cmocka_unit_test(other_text_is_left_out),
        cmocka_unit_test(values_are_rounded_as_strtod_rounds_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
