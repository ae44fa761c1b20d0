/* The expected figures are SciPy's. */
#include "base/stats.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>

#define assert_near(value, expected) assert_true(fabs((value) / (expected)-1) < 1e-6)

static const double a[] = {10.1, 9.8, 10.4, 10.0, 9.7, 10.3};
static const double b[] = {10.9, 10.2, 11.6, 10.5, 10.1, 11.0};

static void critical_values(void **state)
{
    (void)state;
    assert_near(student_critical(0.95, 1), 12.7062047362);
    assert_near(student_critical(0.95, 9), 2.2621571628);
    assert_near(student_critical(0.999, 3), 12.9239786367);
    assert_near(student_critical(0.95, 1e6), 1.9599663568);
    assert_true(isnan(student_critical(0.95, 0)));
}

static void welch(void **state)
{
    (void)state;
    struct moments of_a = moments_of(a, 6), of_b = moments_of(b, 5);
    struct contrast contrast = contrast_welch(&of_a, &of_b, CONFIDENCE);
    assert_near(contrast.p_value, 0.09010080256);
    assert_near(contrast.margin, 0.7446190954);
    assert_false(contrast.significant);
    assert_true(contrast.ratio_low < 1 && contrast.ratio < contrast.ratio_high);
}

static void paired(void **state)
{
    (void)state;
    struct contrast contrast = contrast_paired(a, b, 6, CONFIDENCE);
    assert_near(contrast.p_value, 0.003172613907);
    assert_near(contrast.margin, 0.3228898192);
    assert_true(contrast.significant);

    /* Fieller's ends are the factors of A from which B differs with a p-value of exactly 5%. */
    for (int end = 0; end < 2; end++) {
        double scaled[6];
        for (int i = 0; i < 6; i++)
            scaled[i] = a[i] * (end ? contrast.ratio_high : contrast.ratio_low);
        assert_near(contrast_paired(scaled, b, 6, CONFIDENCE).p_value, 0.05);
    }
}

static void too_few_or_missing_values(void **state)
{
    (void)state;
    struct contrast one =
        contrast_paired((double[]){2, NAN, 5}, (double[]){3, 4, NAN}, 3, CONFIDENCE);
    assert_true(one.ratio == 1.5 && isnan(one.ratio_low) && isnan(one.p_value) && !one.significant);
    assert_true(isnan(contrast_paired(a, b, 0, CONFIDENCE).ratio));
}

static void no_spread(void **state)
{
    (void)state;
    struct moments twos = moments_of((double[]){2, 2}, 2), threes = moments_of((double[]){3, 3}, 2);
    struct contrast same = contrast_welch(&twos, &twos, CONFIDENCE);
    struct contrast other = contrast_welch(&twos, &threes, CONFIDENCE);
    assert_true(!same.significant && same.p_value == 1);
    assert_true(other.significant && other.p_value == 0 && other.ratio_low == 1.5);
}

static void trend(void **state)
{
    (void)state;
    struct trend found = trend_of((double[]){1, 2.5, NAN, 3.5, 5.5, 5.75}, 6);
    assert_near(found.change, 4.738372093);
    assert_near(found.p_value, 0.004313154763);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(critical_values), cmocka_unit_test(welch),
        cmocka_unit_test(paired),          cmocka_unit_test(too_few_or_missing_values),
        cmocka_unit_test(no_spread),       cmocka_unit_test(trend),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
