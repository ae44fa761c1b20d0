#include "base/notices.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

struct notice_node {
    joules_notice notice;
    struct notice_node *_Atomic next;
    char message[768];
    char fix[768];
};

static void append(struct notices *list, struct notice_node *node)
{
    struct notice_node *_Atomic *link = &list->first;
    struct notice_node *found = NULL;
    while (!atomic_compare_exchange_strong(link, &found, node)) {
        link = &found->next;
        found = NULL;
    }
}

__attribute__((format(printf, 3, 0))) static void add(struct notices *list, joules_notice notice,
                                                      const char *format, va_list arguments)
{
    struct notice_node *node = calloc(1, sizeof *node);
    if (!node)
        return;
    vsnprintf(node->message, sizeof node->message, format, arguments);
    snprintf(node->fix, sizeof node->fix, "%s", notice.fix);
    node->notice = notice;
    node->notice.message = node->message;
    node->notice.fix = node->fix;
    append(list, node);
}

void notices_note(struct notices *list, const char *sensor, const char *code, const char *fix,
                  const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add(list, (joules_notice){sensor, code, NULL, fix, false}, format, arguments);
    va_end(arguments);
}

void notices_warn(struct notices *list, const char *sensor, const char *code, const char *fix,
                  const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add(list, (joules_notice){sensor, code, NULL, fix, true}, format, arguments);
    va_end(arguments);
}

const joules_notice *notices_at(struct notices *list, size_t index)
{
    struct notice_node *node = list->first;
    for (; node && index > 0; index--)
        node = node->next;
    return node ? &node->notice : NULL;
}

void notices_move(struct notices *to, struct notices *from)
{
    struct notice_node *first = atomic_exchange(&from->first, NULL);
    if (first)
        append(to, first);
}

void notices_free(struct notices *list)
{
    struct notice_node *node = atomic_exchange(&list->first, NULL);
    while (node) {
        struct notice_node *next = node->next;
        free(node);
        node = next;
    }
}
