#include "monitor/process_label.h"

#include "process/inspect.h"

#include <pwd.h>
#include <stdio.h>
#include <string.h>

enum { KEPT_USERS = 64 };

/* On a cluster, each question about a user may go over the network. */
static const char *user_name(uid_t uid)
{
    static struct known_user {
        uid_t uid;
        char name[sizeof(struct process_label){0}.user];
    } users[KEPT_USERS];
    struct known_user *user = &users[uid % KEPT_USERS];
    if (user->uid != uid || !user->name[0]) {
        const struct passwd *entry = getpwuid(uid);
        user->uid = uid;
        if (entry)
            snprintf(user->name, sizeof user->name, "%s", entry->pw_name);
        else
            snprintf(user->name, sizeof user->name, "%lu", (unsigned long)uid);
    }
    return user->name;
}

/*
 * The driver's pid may be another namespace's, or have been reused. So the process that has it here
 * must show the name that the driver gives, which is a path, a title or a script's name.
 */
static bool is_same_program(const joules_process *process)
{
    char name[sizeof process->name];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(process->name, " "), process->name);
    struct text arguments = {0};
    inspect_arguments(process->pid, &arguments);
    const char *program = base_name(name);
    bool same = arguments.length > 0 &&
                (!*program || memmem(arguments.bytes, arguments.length, program, strlen(program)));
    text_free(&arguments);
    return same;
}

struct process_label process_label(const joules_process *process)
{
    struct process_label label = {0};
    struct process_facts facts;
    struct text words = {0};
    if (inspect_facts(process->pid, &facts) && is_same_program(process)) {
        snprintf(label.user, sizeof label.user, "%s", user_name(facts.uid));
        inspect_public_arguments(process->pid, facts.uid, &words);
    }
    for (size_t i = 0; i + 1 < words.length; i++)
        if (words.bytes[i] == '\0')
            words.bytes[i] = ' ';
    snprintf(label.command, sizeof label.command, "%s", words.length ? words.bytes : process->name);
    text_free(&words);
    return label;
}
