/* Which numbers are steps, and their gaps. transcript.h explains the expected strings. */
#include "transcript.h"

#include <stdio.h>
#include <string.h>

#define BAR(label, count) "\r" label " 50%|#####     | " count " [00:01<00:01,  2.00it/s]"

static void detects(const char *log, const char *expected)
{
    assert_steps(NULL, log, expected);
}

static void clear_markers_are_reported_at_once(void **state)
{
    (void)state;
    detects("step 1\n", "1");
    detects("step=10\nstep=20\n", "10 20+10");
    detects("iter 10\niter 20\n", "10 20+10");
    detects("[10/1000]\n[20/1000]\n", "10 20+10");
    detects("Training Step 10, loss 0.3\n", "10");
    detects("Epoch 3/10 loss 0.2\nEpoch 4/10 loss 0.1\n", "3 4+1");
    detects("10/500 train_loss: 2.1\n", "10");
    detects("Step 5 of 100\n", "5");
    detects("step 1,000 loss 2.0\nstep 2,000 loss nan\n", "1000 2000+1000");
    detects("{\"loss\": 2.5, \"step\": 4}\n{\"loss\": 2.4, \"step\": 8}\n", "4 8+4");
    detects("{'epoch': 1, 'globalStep': 4, 'train/loss': 2.5}\n", "4");
    detects("INFO:tensorflow:loss = 0.25, step = 101 (0.3 sec)\n", "101");
    detects("loss: 2.301 [   64/60000]\n", "64");
    detects("1epoch:train:1-100batch: iter_time=0.002, loss=83.1\n", "100");
    detects("Batch [100-200] loss=0.5\n", "200");
    detects("Ep. 1 : It. 20 : Cost 7.5\n", "20");
    detects("step 4 loss 0.5 speed up 2\n", "4");
    detects("test_model.py:12 step 3 loss 0.5\n", "3");
}

static void the_finest_counter_of_a_line_is_the_step(void **state)
{
    (void)state;
    detects("Epoch [1/5], Step [100/600], Loss: 0.3\n", "100");
    detects("[0/25][50/1583]\tLoss_D: 0.5\n", "50");
    detects("Epoch(train) [1][ 50/700]  lr: 1.0e-02  loss: 0.6\n", "50");
    detects("batch 40 step 10 loss 0.5\n", "10");
    detects("epoch 001:  100 / 900 loss=9.1, num_updates=25\n", "25");
    detects("Epoch 2 loss 0.3 correct 671/1000\n", "2");
}

static void weak_markers_wait_for_evidence(void **state)
{
    (void)state;
    detects("INFO step 1\n", "1?");
    detects("step 1 took 0.3s\nstep 2 took 0.3s\n", "1? 2+1");
    detects("[1]\tvalid_0's l2: 0.24\n[2]\tvalid_0's l2: 0.23\n[3]\tvalid_0's l2: 0.22\n",
            "1? 2+1? 3+1");
    detects("0:\tlearn: 0.69\ttotal: 50ms\n1:\tlearn: 0.68\ttotal: 99ms\n", "0? 1+1");
    detects("|    iterations   | 1   |\n|    iterations   | 2   |\n|    iterations   | 3   |\n",
            "1? 2+1? 3+1");
    detects("i=10 loss=0.3\ni=20 loss=0.2\n", "10? 20+10");
    detects("Step  Training Loss\n10  0.53\n20  0.41\n", "10? 20+10");
    detects("step 0: train loss 4.3, val loss 4.3\nstep 50: train loss 2.8, val loss 2.9\n",
            "0? 50+50");
}

static void a_heading_says_which_column_counts(void **state)
{
    (void)state;
    detects("epoch  iter  loss\n0  50  0.5\n0  100  0.4\n1  50  0.3\n", "50? 100+50 50");
    detects("step  tokens  loss\n1  512  0.5\n2  1024  0.4\n", "1? 2+1");
    detects("epoch  samples  loss\n1  512  0.5\n2  1024  0.4\n", "1? 2+1");
    detects("| Iter | Time | Residual |\n| 5 | 0.1 | 0.5 |\n| 10 | 0.2 | 0.4 |\n", "5? 10+5");
    detects("Step sizes follow\n1  0.5\n2  0.4\n3  0.3\n", "");
}

static void a_redrawn_table_repeats_no_step(void **state)
{
    (void)state;
    detects("step  loss\n1  0.5\n2  0.4\n\033[2A1  0.5\n2  0.4\n3  0.3\n", "1? 2+1 3+1");
    detects("step  loss\n1  0.5\n2  0.4\nstep  loss\n1  0.5\n", "1? 2+1 1+1");
}

static void other_numbers_are_not_steps(void **state)
{
    (void)state;
    detects("Namespace(batch=16, step=30, gamma=0.1, loss_scale=1.0)\n", "");
    detects("  \"step\": 10,\nmax steps: 100\nmax steps: 200\nmax steps: 300\n", "");
    detects("Step 1/3: download data\nStep 2/3: tokenize\nStep 3/3: upload\n", "");
    detects("[1/3] c++ -c a.cpp\n[2/3] c++ -c b.cpp\n[3/3] c++ -c c.cpp\n", "");
    detects("0  5.1  3.5\n1  4.9  3.0\n2  4.7  3.2\n", "");
    detects("warmup_step:1/3 loss 2.0\nwarm-up step 2/3 loss 2.0\n", "");
    detects("Saving best model at step 100 with loss 0.2\n", "");
    detects("Test: [10/20] loss 0.4\nEpoch(val) [1][10/20] loss: 0.4\n", "");
    detects("batch: 16\nbatch: 8\nbatch: 32\nbatch: 4\n", "");
    detects("step 99999999999999999999 loss 0.1\n", "");
    detects(BAR("Tokenizing train dataset:", "1/2") BAR("Scoring:", "1/2"), "");
}

static void gaps_span_epochs(void **state)
{
    (void)state;
    detects("Epoch: [0] [ 0/25] loss 1.0\nEpoch: [0] [20/25] loss 1.0\n"
            "Epoch: [1] [ 0/25] loss 1.0\n",
            "0 20+20 0+5");
    detects("epoch 1 | 200/731 batches | loss 1.0\nepoch 1 | 600/731 batches | loss 1.0\n"
            "epoch 2 | 200/740 batches | loss 1.0\n",
            "200 600+400 200+331");
    detects("step 1\nstep 2\nstep 1\n", "1 2+1 1+1");
    detects("Epoch 1/2\n50/50 - 5s - loss: 0.5\nEpoch 2/2\n50/50 - 5s - loss: 0.4\n", "50 50+50");
    detects("[1,  2000] loss: 2.2\n[1,  4000] loss: 1.8\n[2,  2000] loss: 1.4\n",
            "2000? 4000+2000 2000");
}

static void a_resumed_run_opens_a_new_interval(void **state)
{
    (void)state;
    detects(BAR("Training:", "0/900") BAR("Training:", "501/900") BAR("Training:", "502/900"),
            "501 502+1");
    detects("step 10\nstep 20\nstep 30\nstep 40\nstep 21\nstep 22\n",
            "10 20+10 30+10 40+10 21 22+1");
}

static void ranks_do_not_repeat_steps(void **state)
{
    (void)state;
    detects("[rank0] step 1 loss 1.0\n[rank0] step 2 loss 1.0\n[rank1] step 1 loss 1.0\n"
            "[rank1] step 2 loss 1.0\n[rank1] step 3 loss 1.0\n",
            "1 2+1 3+1");
    detects("step 1\nstep 1\nstep 2\nstep 3\nstep 2\nstep 3\nstep 4\n", "1 2+1 3+1 4+1");
    detects("epoch 0 step 1/2\nepoch 0 step 1/2\nepoch 0 step 2/2\nepoch 1 step 1/2\n"
            "epoch 0 step 2/2\nepoch 1 step 1/2\nepoch 1 step 2/2\n",
            "1 2+1 1+1 2+1");
}

static void a_bare_bar_yields_to_a_better_counter(void **state)
{
    (void)state;
    detects(BAR("", "1/2") BAR("", "2/2") "\n", "1? 2+1?");
    detects(BAR("", "1/2") BAR("", "2/2") "\nstep 7 loss 0.5\n", "7");
    detects(BAR("", "1/3") "\n{'loss': 0.5}\n" BAR("", "2/3"), "1? 2+1");
    detects(BAR("", "1/2") BAR("", "2/2") "\nEpoch 1 loss 0.5\n" BAR("", "0/2") BAR("", "1/2"),
            "1? 2+1? 1+1");
    detects(BAR("", "1/2") BAR("", "2/2") "\nEpoch 1 loss 0.5\nEpoch 2 loss 0.4\n", "1? 2+1");
}

static void a_bare_bar_is_believed_after_ten_seconds(void **state)
{
    (void)state;
    struct transcript *transcript = transcript_new(NULL);
    transcript_feed(transcript, STEP_STDERR, BAR("", "1/9"), INT64_C(1000000000));
    transcript_feed(transcript, STEP_STDERR, BAR("", "2/9"), INT64_C(6000000000));
    assert_int_equal(transcript->count, 0);
    transcript_feed(transcript, STEP_STDERR, BAR("", "3/9"), INT64_C(11000000000));
    assert_string_equal(transcript_summary(transcript), "1? 2+1? 3+1");
    assert_int_equal(transcript->events[1].time_ns, INT64_C(6000000000));
    transcript_free(transcript);
}

static void a_second_run_takes_over_from_the_first(void **state)
{
    (void)state;
    char log[512] = "step 1/2 loss 1.0\nstep 2/2 loss 1.0\n";
    for (int step = 1, at = 36; step <= 9; step++)
        at += sprintf(log + at, "iter %d/9 loss 1.0\n", step);
    detects(log, "1 2+1 1? 2+1? 3+1? 4+1? 5+1? 6+1? 7+1? 8+1 9+1");
}

static void a_second_run_opens_a_new_interval(void **state)
{
    (void)state;
    detects("Epoch 1/2\n9/9 - loss: 0.5\nEpoch 2/2\n9/9 - loss: 0.4\n"
            "Epoch 1/2\n8/8 - loss: 0.5\nEpoch 2/2\n8/8 - loss: 0.4\n",
            "9 9+9 8 8+8");
    detects("step 1/9\nstep 1/9\nstep 2/9\nstep 2/9\nstep 3/9\nstep 3/9\nstep 4/9\nstep 4/9\n"
            "step 1/9\nstep 1/9\nstep 2/9\nstep 2/9\n",
            "1 2+1 3+1 4+1 1 2+1");
    detects("epoch 1 step 1\nepoch 2 step 1\nepoch 3 step 1\nepoch 2 step 1\n", "1? 1+1 1+1 1");
}

static void stages_countdowns_and_amounts_are_not_steps(void **state)
{
    (void)state;
    detects("INFO Step 1: clean it\nINFO Step 2: split it\nINFO Step 3: fit it\n", "");
    detects("[1/4] 准备\n[2/4] 训练\n[3/4] 评估\n", "");
    detects("INFO Step 1: 준비\nINFO Step 2: 학습\nINFO Step 3: 평가\n", "");
    detects("INFO step 5\nINFO step 4\nINFO step 3\nINFO step 2\nINFO step 1\n", "");
    detects("[5/5]\n[4/5]\n[3/5]\n[2/5]\n[1/5]\n", "5");
    detects("iterations: 3\niterations: 12\niterations: 17\niterations: 6\niterations: 9\n", "");
    detects("Time = 0.5\nresidual = 0.1, No Iterations 1\nresidual = 0.1, No Iterations 2\n", "");
}

static void the_step_may_follow_a_slash_or_be_an_ordinal(void **state)
{
    (void)state;
    detects("Batch 3/100 loss 0.5\nBatch 3/200 loss 0.5\nBatch 3/300 loss 0.5\n", "200 300+100");
    detects("Batch 3/100 loss 0.5\nBatch 4/100 loss 0.5\n", "3? 4+1");
    detects("now: 1st step\nnow: 2nd step\nnow: 3rd step\nnow: 4th step\n", "1? 2+1 3+1 4+1");
}

/* Feeds a line a second. `expected` gives each interval as "number:start-end". */
static void times(const char *log, const char *expected)
{
    const int64_t second_ns = 1000000000;
    struct transcript *transcript = transcript_new(NULL);
    for (int64_t time_ns = 0; *log; time_ns += second_ns) {
        size_t line_bytes = strcspn(log, "\n") + 1;
        step_scanner_feed(transcript->scanner, STEP_STDOUT, log, line_bytes, time_ns);
        log += line_bytes;
    }
    step_scanner_finish(transcript->scanner);
    char found[256] = "", *at = found;
    for (const struct step_event *event = transcript->events + 1;
         event < transcript->events + transcript->count; event++)
        if (event->gap > 0)
            at += sprintf(at, "%d:%d-%d ", (int)event->number, (int)(event[-1].time_ns / second_ns),
                          (int)(event->time_ns / second_ns));
    transcript_free(transcript);
    assert_string_equal(found, expected);
}

static void a_step_ends_at_its_last_line(void **state)
{
    (void)state;
#define THRICE(line) line line line
    times(THRICE("Epoch 1 loss 0.5\n") THRICE("Epoch 2 loss 0.5\n") THRICE("Epoch 3 loss 0.5\n"),
          "2:2-5 3:5-8 ");
    times("Epoch 1/3\n\nloss: 0.5\nEpoch 2/3\n\n\nloss: 0.4\nEpoch 3/3\n\nloss: 0.3\n",
          "2:2-6 3:6-9 ");
    times("step 1\nloss: 0.5\n\n\n\nstep 2\nloss: 0.4\n\n\n\nstep 3\nloss: 0.3\n", "2:0-5 3:5-10 ");
    times("[rank0] step 1 loss 0.5\n[rank1] step 1 loss 0.5\n"
          "[rank0] step 2 loss 0.5\n[rank1] step 2 loss 0.5\n",
          "2:0-2 ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(clear_markers_are_reported_at_once),
        cmocka_unit_test(the_finest_counter_of_a_line_is_the_step),
        cmocka_unit_test(weak_markers_wait_for_evidence),
        cmocka_unit_test(a_heading_says_which_column_counts),
        cmocka_unit_test(a_redrawn_table_repeats_no_step),
        cmocka_unit_test(other_numbers_are_not_steps),
        cmocka_unit_test(gaps_span_epochs),
        cmocka_unit_test(a_resumed_run_opens_a_new_interval),
        cmocka_unit_test(ranks_do_not_repeat_steps),
        cmocka_unit_test(a_bare_bar_yields_to_a_better_counter),
        cmocka_unit_test(a_bare_bar_is_believed_after_ten_seconds),
        cmocka_unit_test(a_second_run_opens_a_new_interval),
        cmocka_unit_test(stages_countdowns_and_amounts_are_not_steps),
        cmocka_unit_test(the_step_may_follow_a_slash_or_be_an_ordinal),
        cmocka_unit_test(a_step_ends_at_its_last_line),
        cmocka_unit_test(a_second_run_takes_over_from_the_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
