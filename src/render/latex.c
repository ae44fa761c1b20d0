/*
 * pdfLaTeX stops at a character that its fonts lack, and the fonts of the paper are unknown here.
 * So only the letters that its default fonts have are left as they are. Any other character is kept
 * for the engines that know Unicode, and shows as its number, such as [U+8BED], under pdfLaTeX.
 */
#include "render/latex.h"

#include <string.h>

static const char *const commands[128] = {
    ['\\'] = "\\textbackslash{}",
    ['^'] = "\\textasciicircum{}",
    ['~'] = "\\textasciitilde{}",
    ['<'] = "\\textless{}",
    ['>'] = "\\textgreater{}",
    ['|'] = "\\textbar{}",
    ['"'] = "\\texttt{\\char34}", /* Some languages make it a command. */
    ['`'] = "{`}",                /* It would join the character before it. */
    ['['] = "{[}",                /* At the start of a row, these two would belong to its \\. */
    ['*'] = "{*}",
};

static void add_ascii(struct text *out, const char *at)
{
    if (commands[(unsigned char)*at])
        text_add(out, commands[(unsigned char)*at]);
    else
        text_printf(out, "%s%c", strchr("#$%&_{}", *at) ? "\\" : "", *at);
    /* Two of these would become one dash or quotation mark. */
    if (at[0] == at[1] && strchr("-',", *at))
        text_add(out, "{}");
}

static void add_other(struct text *out, const char *at, size_t length)
{
    char character[5] = "";
    memcpy(character, at, length);
    unsigned number = (unsigned char)*at & (0x7FU >> length);
    for (size_t i = 1; i < length; i++)
        number = number << 6 | ((unsigned char)at[i] & 0x3FU);
    if (number >= 0xC0 && number <= 0x17E && !strstr("ÐÞðþĄąĐđĘęĦħĮįĸĿŀŉŊŋŦŧŲų", character))
        text_add(out, character);
    else
        text_printf(out, "{\\ifdefined\\Umathchar{}%s\\else[U+%04X]\\fi}", character, number);
}

void text_add_latex(struct text *out, const char *string)
{
    struct text plain = {0};
    text_add_printable(&plain, string);
    size_t length;
    for (const char *at = text_string(&plain); *at; at += length) {
        bool is_bound = strncmp(at, "+/-", 3) == 0;
        length = is_bound ? 3 : utf8_length(at);
        if (is_bound)
            text_add(out, "$\\pm$");
        else if (length == 1)
            add_ascii(out, at);
        else
            add_other(out, at, length);
    }
    out->failed |= plain.failed;
    text_free(&plain);
}
