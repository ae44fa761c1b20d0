/*
 * A line is cut into tokens, and one of its numbers is chosen as the counter. The other words are
 * then weighed: a training loss speaks for a step, and evaluation, saving or prose against it. The
 * result is a grade, by which the tracker chooses among the counters of a log.
 */
#include "steps/line_reader.h"

#include "base/ascii.h"
#include "steps/counters.h"

/* What the words of a line say about its counter. */
struct line_evidence {
    bool has_loss;      /* A training loss. */
    bool has_eval;      /* Any mention of evaluation. */
    bool leads_in_eval; /* What follows the counter is first of all an evaluation. */
    bool is_vetoed;     /* The counter belongs to an evaluation or to other work. */
    bool has_measure;   /* A quantity follows the counter. */
    bool has_named_decimal;
    bool has_prose; /* Words that are not the names of quantities follow the counter. */
};

static bool is_quantity(const struct token *token)
{
    return token->kind == TOKEN_DECIMAL || token_has(token, SENSE_NOT_FINITE);
}

static bool has_value(const struct token_line *line, const struct token *name)
{
    const struct token *value = name + 1;
    bool is_number = is_quantity(value) || (value->kind != TOKEN_EDGE &&
                                            value->kind != TOKEN_NAME && value->kind != TOKEN_BAR);
    return is_number && line_joins(line, value, " \t:=\"'[(-");
}

/* The value may stand a few words off: "loss at step 10: 2.3", "loss: tensor(2.3)". */
static bool is_loss_with_value(const struct token_line *line, const struct token *name)
{
    if (!token_has(name, SENSE_LOSS) || token_has(name + 1, SENSE_SETTING))
        return false;
    if (token_has(name, SENSE_SETTING) && to_lower(line->skeleton[name->end - 1]) != 's' &&
        to_lower(line->skeleton[name->end - 1]) != 'l')
        return false; /* "loss_scale", unlike "total_loss" and "loss/total" */
    if (name[1].kind == TOKEN_INTEGER && has_value(line, name))
        return true;
    for (size_t i = 1; i <= TOKEN_MARGIN && name[i].kind != TOKEN_BAR; i++)
        if (is_quantity(name + i))
            return true;
    return false;
}

/* Whether a name tells what the line is about, and is not just the key of one value. */
static bool is_topic(const struct token_line *line, const struct token *name,
                     const struct line_counter *counters)
{
    if (name + 1 == counters->number)
        return true;
    if (token_has(name, SENSE_COMPOUND))
        return false;
    return !has_value(line, name) || name[1].kind == TOKEN_PERCENT || token_has(name, SENSE_EVAL) ||
           name + 2 == counters->number;
}

/* The first byte of a letter of another script, from Greek to Korean, and not of a symbol. */
static bool is_foreign_letter(char c)
{
    return (uint8_t)c >= 0xce && (uint8_t)c <= 0xed && (uint8_t)c != 0xe2;
}

static struct line_evidence weigh(const struct token_line *line,
                                  const struct line_counter *counters)
{
    struct line_evidence evidence = {0};
    const struct token *counter = counters->number ? counters->number : line->first - 1;
    bool in_eval = false;
    bool has_train_after = false;
    bool has_notice_after = false;

    for (const struct token *token = line->first; token < line->end; token++) {
        bool is_after = token > counter;
        evidence.has_measure |= is_after && is_quantity(token);
        bool is_ending = token == counter + 1 && token + 1 == counters->word; /* "3rd step" */
        if (token->kind != TOKEN_NAME || token == counters->word || is_ending)
            continue;

        bool is_eval = token_has(token, SENSE_EVAL);
        bool is_train = token_has(token, SENSE_TRAIN) && !is_eval;
        bool topic = is_topic(line, token, counters);
        if (is_eval && topic)
            in_eval = true;
        else if (is_train && (topic || token_has(token, SENSE_LOSS)))
            in_eval = false;
        if (!is_eval && !in_eval && is_loss_with_value(line, token))
            evidence.has_loss = true;

        bool is_notice = token_has(token, SENSE_NOTICE) && topic;
        if (!is_after) {
            evidence.is_vetoed |= is_notice || (is_eval && topic && !evidence.has_loss);
            evidence.has_eval |= is_eval && (topic || token_has(token, SENSE_LOSS));
            evidence.leads_in_eval |= is_eval && token_has(token, SENSE_LOSS);
            continue;
        }
        has_notice_after |= is_notice && !evidence.has_measure;
        has_train_after |= is_train;
        evidence.has_eval |= is_eval;
        evidence.leads_in_eval |= is_eval && !has_train_after;
        if (has_value(line, token)) {
            evidence.has_measure |= !line_joins(line, token + 1, " ");
            evidence.has_named_decimal |=
                is_quantity(token + 1) && !line_joins(line, token + 1, " \t");
        } else if (!token_has(token, SENSE_FILLER)) {
            evidence.has_prose = true;
        }
    }
    for (const char *at = line->skeleton + counter->end; *at && !evidence.has_measure; at++)
        evidence.has_prose |= is_foreign_letter(*at);
    evidence.leads_in_eval &= !evidence.has_loss;
    evidence.is_vetoed |= has_notice_after && !evidence.has_loss;
    return evidence;
}

static uint32_t add_to_shape(uint32_t shape, const struct token_line *line,
                             const struct token *name)
{
    for (size_t at = name->at; at < name->end; at++)
        if (is_letter(line->skeleton[at]) || is_foreign_letter(line->skeleton[at]))
            shape = (shape ^ (uint8_t)line->skeleton[at]) * 16777619U;
    return shape * 31 + 1;
}

static void grade_bar(const struct token_line *line, const struct line_counter *counters,
                      const struct line_evidence *evidence, struct line_facts *facts)
{
    const struct token *label = NULL;
    size_t decimal_count = 0;
    bool counts_data = false;
    for (const struct token *token = line->first; token < line->end; token++) {
        counts_data |= token_has(token, SENSE_DATA);
        if (token >= counters->bar)
            continue;
        decimal_count += token->kind == TOKEN_DECIMAL;
        bool is_suffix = token > line->first && token[-1].end == token->at;
        if (token->kind == TOKEN_NAME && !is_suffix && !token_has(token, SENSE_RANK)) {
            label = label ? label : token;
            facts->shape = add_to_shape(facts->shape, line, token);
        }
    }

    if (label && label->meaning.unit == UNIT_EPOCH && !counters->epoch)
        facts->unit = UNIT_EPOCH;
    bool says_training =
        counters->epoch || (label ? token_has(label, SENSE_TRAIN) ||
                                        (label->meaning.unit && label->meaning.unit != UNIT_BATCH)
                                  : decimal_count >= 2);
    if (evidence->has_loss)
        facts->grade = GRADE_TRAINING;
    else if (counts_data)
        facts->grade = GRADE_NONE;
    else if (says_training)
        facts->grade = GRADE_CLEAR;
    else if (counters->timer && (!label || label->meaning.unit))
        facts->grade = GRADE_BARE_BAR;
    facts->stands_alone = true;
}

/* A simulation's clock, on a line of its own: "Time = 10". */
static bool is_clock_line(const char *skeleton)
{
    return strncmp(skeleton, "Time = 0", 8) == 0 &&
           skeleton[8 + strspn(skeleton + 8, "0 ")] == '\0';
}

/* Whole numbers may come first, as a column that is exactly 0 is printed. */
static bool leads_quantities(const struct token *number)
{
    const struct token *next = number + 2;
    while (next->kind == TOKEN_INTEGER && next[-1].kind == TOKEN_INTEGER)
        next++;
    return is_quantity(number + 1) || is_quantity(next);
}

/* A number with no word for its unit needs more from the rest of the line. */
static enum grade grade_unnamed(const struct token_line *line, const struct line_counter *counters,
                                const struct line_evidence *evidence)
{
    const struct token *number = counters->number;
    const char *after = line->skeleton + number->end;

    if (counters->unit == UNIT_ROW)
        return leads_quantities(number) ? GRADE_LIKELY : GRADE_NONE;
    if (is_clock_line(line->skeleton))
        return GRADE_HINT;
    if (counters->unit == UNIT_INDEX) {
        bool is_set_off = number == line->first || after[1] == '\t';
        if (!evidence->has_loss && !(is_set_off && evidence->has_named_decimal))
            return GRADE_NONE;
        return evidence->has_loss || token_has(number + 1, SENSE_TRAIN) ? GRADE_LIKELY : GRADE_HINT;
    }
    if (evidence->has_loss)
        return evidence->has_eval ? GRADE_LIKELY : GRADE_TRAINING;
    if (*after != ']' && number != line->first && !counters->epoch)
        return GRADE_NONE;
    if (evidence->leads_in_eval)
        return GRADE_HINT;
    if (!evidence->has_prose && *after == ']' && number == line->first)
        return GRADE_CLEAR;
    if (evidence->has_prose && !evidence->has_named_decimal)
        return counters->epoch && evidence->has_measure ? GRADE_LIKELY : GRADE_NONE;
    return *after == ']' || counters->epoch ? GRADE_LIKELY : GRADE_HINT;
}

static enum grade grade_named(const struct token_line *line, const struct line_counter *counters,
                              const struct line_evidence *evidence)
{
    const struct token *word = counters->word;
    bool is_plural = token_has(word, SENSE_PLURAL) && counters->number->kind != TOKEN_FRACTION;
    bool is_mention = token_has(word - 1, SENSE_PREPOSITION) && line_joins(line, word, " ");

    if (evidence->has_loss)
        return evidence->has_eval || is_mention || counters->unit == UNIT_PLURAL ? GRADE_LIKELY
                                                                                 : GRADE_TRAINING;
    if (is_mention && !evidence->leads_in_eval)
        return GRADE_NONE;
    if (evidence->leads_in_eval || is_plural || (evidence->has_prose && !evidence->has_measure))
        return GRADE_HINT;
    if (counters->unit == UNIT_EPOCH)
        return evidence->has_measure ? GRADE_LIKELY : GRADE_HINT;

    bool has_total = counters->number->kind == TOKEN_FRACTION;
    if (counters->unit <= UNIT_BATCH) /* "batch: 16" is as often a size. */
        return has_total || evidence->has_measure || counters->epoch ? GRADE_LIKELY : GRADE_HINT;
    bool is_whole_line = word->at == 0 && !evidence->has_measure;
    return (has_total || is_whole_line) && !evidence->has_eval ? GRADE_CLEAR : GRADE_LIKELY;
}

static void grade_line(const struct token_line *line, const struct line_counter *counters,
                       const struct line_evidence *evidence, struct line_facts *facts)
{
    const struct token *word = counters->word;
    facts->grade =
        word ? grade_named(line, counters, evidence) : grade_unnamed(line, counters, evidence);
    if (counters->unit > UNIT_INDEX && evidence->has_loss)
        facts->stands_alone = true;
    else if (word && counters->unit > UNIT_BATCH && facts->grade >= GRADE_LIKELY)
        facts->stands_alone =
            word->at == 0 || (word[-1].kind != TOKEN_EDGE && counters->number + 1 == line->end &&
                              line_joins(line, word, " -:|]"));

    const struct token *start = word && word < counters->number ? word : counters->number;
    const struct token *next = counters->number + 1;
    facts->shape = evidence->leads_in_eval ? 2 : evidence->has_eval;
    if (start[-1].kind == TOKEN_NAME && line_joins(line, start, " "))
        facts->shape = add_to_shape(facts->shape, line, start - 1);
    /* Stages, as in "Step 2: clean the data", each have their own words, and so never add up. */
    struct token rest = {.at = counters->number->end, .end = line->end->at};
    if (evidence->has_prose && !evidence->has_measure && !evidence->has_loss)
        facts->shape = add_to_shape(facts->shape, line, &rest);
    else if (next->kind == TOKEN_NAME && !is_quantity(next) && next + 1 != word)
        facts->shape = add_to_shape(facts->shape, line, next);
}

/* The number of the process that wrote the line: "[rank3]", "Rank 3", or srun's " 3: ". */
static uint16_t find_rank(const struct token_line *line, const struct token *counter)
{
    for (const struct token *token = line->first; token < counter; token++) {
        if (token == line->first && token->kind == TOKEN_INTEGER &&
            (line->skeleton[token->end] == ':' || line->skeleton[token->end] == ']'))
            return token->at;
        if (!token_has(token, SENSE_RANK))
            continue;
        uint16_t at = token->end;
        while (line->skeleton[at - 1] == '0')
            at--;
        if (at < token->end)
            return at;
        if (token_is_count(token + 1) && token + 1 < counter)
            return token[1].at;
    }
    return NOWHERE;
}

/*
 * A heading has only names. It names a loss, is set in columns, or has no plain word in lower case,
 * none of which is true of prose.
 */
static enum column read_heading(const struct token_line *line)
{
    const struct token *first = line->first;
    bool has_loss = false;
    bool has_plain_word = line->end - first < 3;
    size_t wide_gap_count = 0;
    for (const struct token *token = first; token < line->end; token++) {
        const char *before = line->skeleton + token->at;
        if (token->kind == TOKEN_INTEGER && token > first && before[-1] == '[')
            continue; /* "c_msd[4]" */
        if (token->kind != TOKEN_NAME && token->kind != TOKEN_BAR)
            return COLUMN_NONE;
        has_plain_word |= !is_upper(*before) && !memchr(before, '_', token->end - token->at);
        has_loss |= token_has(token, SENSE_LOSS);
        wide_gap_count += token > first && is_blank(before[-1]) &&
                          (before[-1] == '\t' || before[-2] == ' ' || before[-2] == '|');
    }
    if (!has_loss && wide_gap_count < 2 && has_plain_word)
        return COLUMN_NONE;
    const char *after_first = line->skeleton + first->end;
    bool has_number_sign = has_loss && after_first[strspn(after_first, " \t|")] == '#';
    if (first->meaning.unit <= UNIT_EPOCH && wide_gap_count > 0 &&
        (has_number_sign || first[1].meaning.unit > UNIT_EPOCH))
        return COLUMN_SECOND;
    return first->meaning.unit ? COLUMN_FIRST : COLUMN_NONE;
}

/* Whether the line opens as "10: ", "10 " or "[10] " does, which has no stem. */
static bool opens_with_index(const char *at)
{
    while (is_blank(*at) || *at == '[' || *at == '|')
        at++;
    if (*at != '0')
        return false;
    while (*at == '0')
        at++;
    return is_blank(*at) || *at == ']' || (*at == ':' && at[1] != '0');
}

static void read_skeleton(struct line_reader *reader, size_t text_bytes, struct line_facts *facts)
{
    const char *skeleton = reader->skeleton;
    *facts = (struct line_facts){NOWHERE, NOWHERE, NOWHERE, NOWHERE, NOWHERE, NOWHERE};
    if (!skeleton_has_stem(skeleton, text_bytes) && !opens_with_index(skeleton) &&
        !is_clock_line(skeleton))
        return;

    size_t token_count = tokens_cut(&reader->vocabulary, skeleton, text_bytes, reader->tokens);
    const struct token *first = reader->tokens + TOKEN_MARGIN;
    struct token_line line = {skeleton, first, first + token_count};
    struct line_counter counters = counters_find(&line);
    struct line_evidence evidence = weigh(&line, &counters);

    facts->has_loss = evidence.has_loss && !evidence.is_vetoed;
    if (!counters.number) {
        facts->heading = read_heading(&line);
        return;
    }
    facts->number_at = counters.number->at;
    if (counters.number->kind == TOKEN_FRACTION)
        facts->total_at = counters.number->total_at;
    if (counters.unit == UNIT_ROW && counters.number[1].kind == TOKEN_INTEGER)
        facts->second_at = counters.number[1].at;
    if (counters.epoch)
        facts->epoch_at = counters.epoch->at;
    facts->rank_at = find_rank(&line, counters.number);
    facts->unit = counters.unit;
    facts->is_bar = counters.bar != NULL;
    if (counters.timer)
        facts->timer_at = counters.timer->at;
    facts->is_title = !counters.bar && !evidence.has_measure && !evidence.has_loss;

    if (evidence.is_vetoed)
        return;
    if (counters.bar)
        grade_bar(&line, &counters, &evidence, facts);
    else
        grade_line(&line, &counters, &evidence, facts);
}

void line_reader_init(struct line_reader *reader)
{
    vocabulary_init(&reader->vocabulary);
}

const struct line_facts *line_reader_read(struct line_reader *reader, const char *text,
                                          size_t text_bytes)
{
    uint64_t hash = skeleton_hash(text, text_bytes);
    struct cached_facts *slot = &reader->cache[(hash + text_bytes) % READER_CACHE_SLOTS];
    /* With equal lengths, even a collision leaves every offset inside the line. */
    if (slot->hash != hash || slot->text_bytes != text_bytes) {
        slot->hash = hash;
        slot->text_bytes = (uint16_t)text_bytes;
        skeleton_copy(reader->skeleton, text, text_bytes);
        read_skeleton(reader, text_bytes, &slot->facts);
    }
    return &slot->facts;
}
