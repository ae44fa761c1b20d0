#include "process/serve.h"

#include "api/session.h"
#include "net/device_search.h"
#include "net/listen.h"
#include "net/relay.h"
#include "process/job.h"
#include "render/message.h"
#include "sensor/relay_call.h"

#include <grp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define USUAL_GROUP "joules"

struct serve_state {
    const struct serve_options *options;
    joules_machine *machine; /* The relay's. */
    struct stat socket;      /* Identifies the relay's socket, once there is one. */
};

static bool find_group(const struct serve_options *options, gid_t *id)
{
    const struct group *group = getgrnam(options->group ? options->group : USUAL_GROUP);
    *id = group ? group->gr_gid : getegid();
    if (group || !options->group)
        return true;
    char *end = NULL;
    unsigned long number = strtoul(options->group, &end, 10);
    *id = (gid_t)number;
    if (end > options->group && !*end && number < (gid_t)-1)
        return true;
    say("--group: there is no group '%s'; make it with `sudo groupadd --system %s`", options->group,
        options->group);
    return false;
}

static void log_control(const char *line)
{
    say("%s", line);
}

static void announce(const struct serve_state *server, const struct arguments *arguments,
                     const struct relay_offer *offer, gid_t group_id)
{
    const struct serve_options *options = server->options;
    struct text lines = {0}, name = {0};
    const joules_notice *notice = NULL;
    for (size_t i = 0; (notice = joules_machine_notice(server->machine, i)); i++)
        if (notice->warning || arguments->verbose ||
            (offer->cpu_count == 0 && strcmp(notice->sensor, "rapl") == 0 && !arguments->quiet))
            message_add_notice(&lines, notice);
    const struct group *group = getgrgid(group_id);
    if (group)
        text_add(&name, group->gr_name);
    else
        text_printf(&name, "%lu", (unsigned long)group_id);
    if (!arguments->quiet)
        message_add(&lines, "relay at %s for the group %s: %zu CPU zone%s, %zu GPU%s, controls %s",
                    options->socket_path, text_string(&name), offer->cpu_count,
                    offer->cpu_count == 1 ? "" : "s", offer->gpu_count,
                    offer->gpu_count == 1 ? "" : "s", options->allow_controls ? "allowed" : "off");
    if (group_id == 0 && !options->group)
        message_add(&lines, "warning: only root's group may use the relay. Give --group, or run "
                            "`groupadd --system " USUAL_GROUP "` and start it again.");
    message_print(&lines);
    text_free(&lines);
    text_free(&name);
}

static bool start_relay(struct serve_state *server, const struct arguments *arguments)
{
    const struct serve_options *options = server->options;
    if (http_missing()) {
        say("--socket needs %s. Install it and build joules again.", http_missing());
        return false;
    }
    gid_t group = 0;
    if (!find_group(options, &group))
        return false;
    struct text why = {0};
    int fd = listen_unix(options->socket_path, group, &why);
    if (fd < 0)
        say("%s", text_string(&why));
    text_free(&why);
    if (fd < 0 || lstat(options->socket_path, &server->socket) != 0)
        return false;

    /* The relay must not be its own client. */
    unsetenv("JOULES_SOCKET");
    unsetenv("ZEUSD_SOCK_PATH");
    if (joules_machine_open(arguments->config, &server->machine) != 0) {
        say("%s", joules_last_error());
        return false;
    }
    struct relay_offer offer;
    struct relay_settings settings = {options->allow_controls, options->idle_ns, log_control};
    if (!relay_start(fd, server->machine, &settings, &offer)) {
        say("cannot start the relay: %s", joules_strerror(JOULES_ENOMEM));
        return false;
    }
    announce(server, arguments, &offer, group);
    return true;
}

/* Another server may have taken the name since. */
static void remove_socket(const struct serve_state *server)
{
    const char *path = server->options->socket_path;
    const struct stat *made = &server->socket;
    struct stat now;
    if (S_ISSOCK(made->st_mode) && lstat(path, &now) == 0 && now.st_ino == made->st_ino &&
        now.st_dev == made->st_dev)
        unlink(path);
}

/* Until this message, systemd holds back the units that need the relay, such as the exporter. */
static void tell_systemd_ready(void)
{
    const char *path = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address;
    int fd = path && relay_address(path, &address) == 0 ? socket(AF_UNIX, SOCK_DGRAM, 0) : -1;
    if (fd < 0)
        return;
    if (path[0] == '@') /* Linux's abstract names. */
        address.sun_path[0] = '\0';
    sendto(fd, "READY=1", strlen("READY=1"), MSG_DONTWAIT, (struct sockaddr *)&address,
           (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path)));
    close(fd);
}

static void take_turn(void *context, struct job_turn *turn)
{
    (void)context;
    turn->goes_on &= !device_search_has_found();
}

int serve_run(struct arguments *arguments, const struct serve_options *options)
{
    struct export_options *export = &arguments->export;
    export->of_node = true;
    export->idle_ns = options->idle_ns;
    config_set_onlooker(arguments->config);

    /* A relay alone reads nothing until it is asked to, so it needs no meter. */
    bool needs_meter = exporter_is_wanted(export) || arguments->output;
    struct serve_state server = {options};
    struct job *job;
    if (!job_init(&job, arguments, arguments->output ? JOB_HANGUP_REOPENS : 0) ||
        (options->socket_path && !start_relay(&server, arguments)) ||
        (needs_meter && !job_open(job, NULL))) {
        remove_socket(&server);
        return job_give_up(job);
    }
    joules_meter *meter = job_meter(job);
    if (meter && joules_meter_device_count(meter) == 0)
        message_add(job_messages(job),
                    "warning: nothing is measured here; `joules doctor` says why");
    tell_systemd_ready();
    device_search_start(meter ? session_hardware(meter) : machine_hardware(server.machine));
    job_run(job, &(struct job_hooks){take_turn}, NULL);

    bool starts_again = !job_must_end(job);
    remove_socket(&server);
    job_stop(job);
    int status = job_finish(job, (struct job_ending){.no_summary = starts_again});
    if (!starts_again)
        return status;
    if (!arguments->quiet)
        say("a new device has appeared; starting again to measure it");
    signals_restore();
    device_search_restart(options->argv);
    return STATUS_FAILED;
}
