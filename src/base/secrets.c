/*
 * The text is taken name by name. The words of a name say whether its value is public, secret, or
 * secret only if it looks random. The value is then found by the rules of a shell, a URL, an HTTP
 * header or JSON, since a command line may hold any of them.
 */
#include "base/secrets.h"

#include "base/ascii.h"

#include <string.h>
#include <strings.h>

#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define NAME_BYTES LOWER UPPER DIGITS "_-."
#define BLANKS " \t\r\n"
#define QUOTES "'\""
#define SHELL_BREAKS BLANKS ";&|<>)"

enum { LONGEST_LOGIN_BYTES = 4096 };

struct substring {
    const char *at;
    size_t length;
};

static bool is_among(char byte, const char *bytes)
{
    return byte && strchr(bytes, byte);
}

/* Each entry of the list ends with a space. One that starts with a star matches a word's end. */
static bool is_listed(struct substring word, const char *list)
{
    for (size_t length; *list; list += length + 1) {
        bool is_ending = *list == '*';
        list += is_ending;
        length = strcspn(list, " ");
        if ((is_ending ? word.length >= length : word.length == length) &&
            strncasecmp(word.at + word.length - length, list, length) == 0)
            return true;
    }
    return false;
}

/* ---- Names ---- */

/* Under a doubtful name, as in --text_key, only a value that looks random is a secret. */
enum secrecy { PUBLIC, DOUBTFUL, SECRET };

/* Takes the next word of a name such as hf_token, X-Api-Key or apiKey2. Empty at the end. */
static struct substring take_word(const char **at, const char *end)
{
    while (*at < end && !is_among(**at, LOWER UPPER))
        ++*at;
    const char *start = *at;
    while (*at < end && is_among(**at, UPPER))
        ++*at;
    while (*at < end && is_among(**at, LOWER))
        ++*at;
    return (struct substring){start, (size_t)(*at - start)};
}

static enum secrecy secrecy_of(struct substring name)
{
    struct substring last = {""}, before = last, word;
    bool doubtful = false, secret = false, of_otlp = false;
    for (const char *at = name.at; (word = take_word(&at, name.at + name.length)).length > 0;) {
        if (last.length == 0 && is_listed(word, "no "))
            return PUBLIC;
        /* Any header of OTLP may be a login, and the flag may be cut short, as in --otlp-h. */
        secret |= of_otlp && strncasecmp(word.at, "headers", word.length) == 0;
        of_otlp |= is_listed(word, "otlp ");
        secret |= is_listed(word, "*password *passwd *passphrase *secret *apikey ");
        doubtful |= is_listed(word, "*token *key keys auth credential credentials creds login pass "
                                    "pat sig signature ");
        before = last;
        last = word;
    }
    if (is_listed(last, "file path dir name id stdin env type length "))
        return PUBLIC;
    bool is_variable = strspn(name.at, UPPER DIGITS "_") >= name.length;
    if (is_listed(last, "*token ")) /* A language model's tokens are no secret. */
        secret |= !is_listed(before, "eos bos eot eod pad unk sep cls mask stop start end special "
                                     "image placeholder initializer first last next per max min "
                                     "num n by ");
    else if (is_listed(last, "key "))
        secret |= is_variable || before.length == 0 ||
                  is_listed(before, "api access private license auth app account client master "
                                    "subscription encryption signing wandb openai hf ");
    else if (is_listed(last, "pass pwd "))
        secret |= is_variable ? before.length > 0
                              : before.length == 0 || is_listed(before, "db user admin proxy ");
    else
        secret |= is_listed(last, "authorization bearer cookie *accesskey *secretkey ");
    return secret ? SECRET : doubtful ? DOUBTFUL : PUBLIC;
}

/* Whether the word that follows this one is its value, with no sign between them. */
static bool takes_next(struct substring name)
{
    return name.at[0] == '-' || is_listed(name, "bearer login ");
}

/* ---- Values ---- */

/* Words that people make up are short, and seldom change between capitals, letters and digits. */
static bool looks_random(const char *at, size_t length)
{
    size_t changes = 0, run = 0;
    for (size_t i = 0, before = 0; i < length && run < 24; i++) {
        size_t kind =
            is_among(at[i], LOWER) + 2 * is_among(at[i], UPPER) + 3 * is_among(at[i], DIGITS);
        changes += kind && before && kind != before;
        run = kind ? run + 1 : 0;
        before = kind;
    }
    return run >= 24 || (length >= 16 && changes >= length / 4);
}

static bool is_issued_token(struct substring word)
{
    static const char *const prefixes[] = {"hf_",    "sk-",   "ghp_",  "gho_",        "ghs_",
                                           "ghu_",   "xoxb-", "xoxp-", "github_pat_", "glpat-",
                                           "nvapi-", "gsk_",  "AIza",  "wandb_v1_",   "eyJ"};
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
        if (strncmp(word.at, prefixes[i], strlen(prefixes[i])) == 0)
            return word.length >= 24 && looks_random(word.at, word.length);
    return false;
}

/* Nothing, a mask, a switch's value, or a variable that a shell has yet to expand. */
static bool is_harmless(const char *value)
{
    size_t mask_length = strlen(SECRET_MASK);
    if (strncmp(value, SECRET_MASK, mask_length) == 0 && is_among(value[mask_length], ",}]"))
        return true;
    const char *at = value + (*value == '"');
    size_t length = strspn(at, LOWER UPPER);
    if (*at == '$') {
        length = 1 + strspn(at + 1, "{}_" UPPER);
        length += length > 2 ? strspn(at + length, "}_" UPPER DIGITS) : 0;
    } else if (!is_listed((struct substring){at, length}, "true false none null ")) {
        return !*value;
    }
    return !at[length] || is_among(at[length], BLANKS "\";");
}

static bool is_secret(enum secrecy secrecy, const char *value)
{
    if (secrecy != DOUBTFUL)
        return secrecy == SECRET && !is_harmless(value);
    value += is_among(*value, QUOTES);
    return looks_random(value, strspn(value, LOWER UPPER DIGITS "_-+%"));
}

static bool is_option(const char *word)
{
    return word[0] == '-' && (word[1] == '-' || strcspn(word, BLANKS) <= 2);
}

/* The closing quote, or the end of the text. */
static const char *find_quote(const char *at, char quote)
{
    for (; *at && *at != quote; at++)
        at += quote == '"' && at[0] == '\\' && at[1];
    return at;
}

/* The end of a shell's word, or of a string in JSON or Python. */
static const char *find_value_end(const char *value)
{
    if (strncmp(value, "\\\"", 2) == 0) {
        const char *end = strstr(value + 2, "\\\"");
        return end ? end + 2 : value + strlen(value);
    }
    const char *at = value;
    while (*at && !is_among(*at, SHELL_BREAKS)) {
        if (!is_among(*at, QUOTES)) {
            at += at[0] == '\\' && at[1] ? 2 : 1;
            continue;
        }
        if (at > value && (!at[1] || is_among(at[1], SHELL_BREAKS)))
            break; /* It closes a quotation that began before the name. */
        at = find_quote(at + 1, *at);
        at += *at != '\0';
        if (is_among(*at, ",}]"))
            break;
    }
    return at;
}

/* ---- Finding a secret at a name. Each gives an empty word if there is none. ---- */

/* In "user:password@host" or "token@host". A password may hold a slash or an at sign. */
static struct substring find_in_url(const char *user)
{
    size_t length = 0;
    while (length < LONGEST_LOGIN_BYTES && user[length] && !is_among(user[length], BLANKS "@"))
        length++;
    if (user[length] != '@' || *user == '[' || strncmp(user + length, "@sha256:", 8) == 0)
        return (struct substring){0};
    size_t name_length = strcspn(user, ":/@");
    if (user[name_length] == '/')
        return (struct substring){0};
    if (looks_random(user, name_length))
        name_length = 0;
    else if (user[name_length++] == '@' ||
             user[name_length + strspn(user + name_length, DIGITS)] == '/') /* A port. */
        return (struct substring){0};
    for (size_t i = length; user[i] && !is_among(user[i], SHELL_BREAKS QUOTES "/,"); i++)
        length = user[i] == '@' ? i : length;
    return (struct substring){user + name_length, length - name_length};
}

/* The password in curl's "-u user:password", though not the group in Docker's "-u 1000:1000". */
static const char *find_in_login(struct substring option, const char *value)
{
    size_t length = strspn(value, NAME_BYTES "@");
    bool is_login = is_listed(option, "-u --user --proxy-user --auth ") && value[length] == ':' &&
                    strspn(value, DIGITS) < length && !is_among(value[length + 1], "/$");
    return is_login ? value + length + 1 : NULL;
}

/* `quote` is the one that directly precedes the name, or 0. */
static struct substring find_after_name(struct substring name, char quote)
{
    const char *end = name.at + name.length;
    if (strncmp(end, "://", 3) == 0)
        return find_in_url(end + 3);
    const char *closed = end + strspn(end, QUOTES "\\]"), *value = closed + strspn(closed, " \t");
    if (is_among(*value, "=:")) {
        /* In a shell, "NAME= command" gives no value. */
        bool may_be_spaced = *value == ':' || value > closed;
        value += 1 + (may_be_spaced ? strspn(value + 1, " \t") : 0);
    } else {
        value += strspn(value, BLANKS ",\\");
        if (value == closed || !takes_next(name) || is_option(value))
            return (struct substring){0};
    }
    const char *password = find_in_login(name, value + is_among(*value, QUOTES));
    if (!password && !is_secret(secrecy_of(name), value))
        return (struct substring){0};
    if (quote && closed == end)
        end = find_quote(value, quote);
    else if (*end == ':' && !is_among(*value, QUOTES) && is_listed(name, "*authorization cookie "))
        end = value + strcspn(value, QUOTES "\n");
    else
        end = find_value_end(value);
    if (password) {
        end -= end > password && is_among(*value, QUOTES) && end[-1] == *value;
        value = password < end ? password : end;
    }
    return (struct substring){value, (size_t)(end - value)};
}

/* ---- Copying ---- */

void secrets_add_line(struct text *out, const char *line)
{
    const char *copied = line;
    for (const char *at = line; *(at += strcspn(at, NAME_BYTES));) {
        struct substring name = {at, strspn(at, NAME_BYTES)}, secret = name;
        const char *before = at > line ? at - 1 : "";
        /* After `sh -c`, a quotation is a command, and not one setting. */
        bool opens_command =
            at - line >= 3 && at[-3] == 'c' && at[-2] == ' ' && is_among(*at, UPPER);
        bool is_quoted = is_among(*before, QUOTES) && !opens_command;
        at += name.length;
        if (*before == '/' && *at == ':') /* A host and its port, or an image and its tag. */
            continue;
        if (!is_issued_token(name))
            secret = find_after_name(name, (char)(is_quoted ? *before : 0));
        if (secret.length == 0)
            continue;
        text_add_bytes(out, copied, (size_t)(secret.at - copied));
        text_add(out, SECRET_MASK);
        copied = at = secret.at + secret.length;
    }
    text_add(out, copied);
}

void secrets_add_value(struct text *out, const char *name, const char *value)
{
    if (is_secret(secrecy_of((struct substring){name, strlen(name)}), value))
        text_add(out, SECRET_MASK);
    else
        secrets_add_line(out, value);
}

/* Whether "NAME=a b" sets a variable for the command b, or is one setting with a space in it. */
static bool is_command(struct substring before, const char *argument)
{
    if (!strpbrk(argument, BLANKS))
        return false;
    if (before.at[0] == '-' && before.at[before.length - 1] == 'c')
        return true;
    bool follows_setting = strchr(before.at, '=') && !strpbrk(before.at, BLANKS);
    return is_among(*argument, UPPER) && !follows_setting && !is_listed(before, "*env -e -x ");
}

void secrets_add_argument(struct text *out, const char *before, const char *argument)
{
    struct substring option = {before, strlen(before)},
                     name = {argument, strspn(argument, NAME_BYTES)};
    const char *sign = argument + name.length, *secret = find_in_login(option, argument);
    if (takes_next(option) && !strchr(before, '=') && !is_option(argument) &&
        is_secret(secrecy_of(option), argument)) {
        secret = argument;
    } else if (*sign == ':' ? sign[1] != '/' : *sign == '=' && !is_command(option, argument)) {
        const char *value = sign + 1 + strspn(sign + 1, " ");
        if (is_secret(secrecy_of(name), value))
            secret = value;
    }
    if (secret) {
        text_add_bytes(out, argument, (size_t)(secret - argument));
        text_add(out, SECRET_MASK);
    } else {
        secrets_add_line(out, argument);
    }
}
