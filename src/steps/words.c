#include "steps/words.h"

#include "base/ascii.h"

#include <string.h>

#define KEY_LETTERS 8

/*
 * Only a word's first eight letters are compared, so "evaluati" stands for all its endings.
 * A line is read only if skeleton_has_stem() passes it: a new unit needs its stem there.
 */
static const struct {
    struct meaning meaning;
    const char *words;
} groups[] = {
    {{0, UNIT_STEP}, "step timestep"},
    {{0, UNIT_ITERATION}, "iter iteration itr it"},
    {{0, UNIT_BATCH}, "batch minibatch"},
    {{0, UNIT_UPDATE}, "update"},
    {{0, UNIT_ROUND}, "round episode tick"},
    {{SENSE_NEEDS_STOP, UNIT_UPDATE}, "up upd"},
    {{0, UNIT_EPOCH}, "epoch ep"},
    {{SENSE_PLURAL, UNIT_STEP}, "steps"},
    {{SENSE_PLURAL, UNIT_ITERATION}, "iters"},
    {{SENSE_PLURAL, UNIT_BATCH}, "batches"},
    {{SENSE_PLURAL, UNIT_UPDATE}, "updates"},
    {{SENSE_PLURAL, UNIT_ROUND}, "rounds episodes"},
    {{SENSE_PLURAL, UNIT_EPOCH}, "epochs"},
    {{SENSE_TRAIN}, "train training trainer trn fit fitting finetune finetuning pretrain learn"},
    {{SENSE_EVAL},
     "val valid validate validation eval evaluate evaluation test testing sanity "
     "inference infer predict prediction"},
    {{SENSE_LOSS}, "loss losses nll ppl perplexity reward cost objective residual"},
    {{SENSE_NOTICE},
     "warmup warm warming load loads loading loaded download uploading save saves saving saved "
     "checkpoint ckpt snapshot resume resumed resuming restore restored restoring start starts "
     "starting started begin skip skipping skipped stop stopping stopped writing wrote dumping "
     "compiling building preparing tokenizing tokenising calibrating generating sampling "
     "caching scanning extracting converting retry retrying failed best"},
    {{SENSE_SETTING},
     "max min total micro accum accumulation per every size scale scaler weight coef fn type"},
    {{SENSE_GLOBAL}, "global opt optim optimizer optimiser"},
    {{SENSE_FILLER},
     "cur curr current idx index id num number no n count done finished complete ok"},
    {{SENSE_PREPOSITION}, "at from after before until to for of on in since"},
    {{SENSE_RANK}, "rank default worker gpu proc process pid task replica"},
    {{SENSE_DATA}, "b kb mb gb ib examples files rows docs shards"},
    {{SENSE_NOT_FINITE}, "nan inf"},
};

static uint64_t key_of(const char *word, size_t word_bytes)
{
    uint64_t key = 0;
    for (size_t i = 0; i < word_bytes && i < KEY_LETTERS; i++)
        key = key << 8 | (uint8_t)to_lower(word[i]);
    return key;
}

/* The slot that holds `key`, or the empty one where it would go. */
static size_t slot_of(const struct vocabulary *vocabulary, uint64_t key)
{
    size_t slot = (key * 0x9e3779b97f4a7c15U >> 40) % VOCABULARY_SLOTS;
    while (vocabulary->keys[slot] != 0 && vocabulary->keys[slot] != key)
        slot = (slot + 1) % VOCABULARY_SLOTS;
    return slot;
}

void vocabulary_init(struct vocabulary *vocabulary)
{
    memset(vocabulary, 0, sizeof *vocabulary);
    for (size_t i = 0; i < sizeof groups / sizeof groups[0]; i++) {
        for (const char *word = groups[i].words; *word; word += strspn(word, " ")) {
            size_t word_bytes = strcspn(word, " ");
            uint64_t key = key_of(word, word_bytes);
            size_t slot = slot_of(vocabulary, key);
            vocabulary->keys[slot] = key;
            vocabulary->meanings[slot] = groups[i].meaning;
            word += word_bytes;
        }
    }
}

static struct meaning look_up_word(const struct vocabulary *vocabulary, const char *word,
                                   size_t word_bytes)
{
    struct meaning meaning = vocabulary->meanings[slot_of(vocabulary, key_of(word, word_bytes))];
    if (word_bytes > KEY_LETTERS && meaning.unit && to_lower(word[word_bytes - 1]) == 's')
        meaning.senses |= SENSE_PLURAL;
    if (word_bytes > 4 && memcmp(word + word_bytes - 4, "loss", 4) == 0)
        meaning.senses |= SENSE_LOSS; /* "logloss" */
    return meaning;
}

/* A word ends at a separator, a digit, or the capital that starts the next. */
static size_t word_end(const char *name, size_t at, size_t name_bytes)
{
    do
        at++;
    while (at < name_bytes && is_letter(name[at]) &&
           !(is_upper(name[at]) && !is_upper(name[at - 1])));
    return at;
}

struct meaning vocabulary_look_up(const struct vocabulary *vocabulary, const char *name,
                                  size_t name_bytes)
{
    struct meaning whole = {0};
    struct meaning last = {0};
    size_t word_count = 0;
    bool is_dotted = false;
    bool is_qualified = is_digit(name[name_bytes - 1]); /* "step30" names a checkpoint. */

    for (size_t at = 0; at < name_bytes;) {
        if (!is_letter(name[at])) {
            is_dotted |= name[at] == '.' && at + 1 < name_bytes;
            at++;
            continue;
        }
        size_t end = word_end(name, at, name_bytes);
        last = look_up_word(vocabulary, name + at, end - at);
        if ((last.senses & SENSE_NEEDS_STOP) && name[name_bytes - 1] != '.')
            last = (struct meaning){0};
        whole.senses |= last.senses;
        if (last.unit && whole.unit && (whole.senses & SENSE_PLURAL))
            is_qualified = true; /* "steps_per_epoch" */
        if (last.unit > whole.unit)
            whole.unit = last.unit;
        if (!last.unit && !(last.senses & (SENSE_TRAIN | SENSE_GLOBAL | SENSE_FILLER)))
            is_qualified = true;
        word_count++;
        at = end;
    }

    if (is_dotted && !last.unit && !(last.senses & SENSE_LOSS))
        return (struct meaning){0}; /* A file or module, whose name says nothing of this line. */
    if (word_count > 1)
        whole.senses |= SENSE_COMPOUND;
    if (whole.unit && is_qualified) { /* "max_steps", "step_time", "ms/batch" */
        whole.unit = UNIT_NONE;
        whole.senses |= SENSE_SETTING;
    }
    if (whole.unit > UNIT_BATCH && (whole.senses & SENSE_GLOBAL))
        whole.unit = UNIT_UPDATE;
    return whole;
}
