#include "api/config.h"
#include "api/machine.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "net/device_search.h"
#include "net/listen.h"
#include "net/relay.h"
#include "process/job.h"
#include "render/message.h"
#include "sensor/relay_call.h"

#include <grp.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define USUAL_GROUP "joules"

static struct {
    const char *socket_path;
    const char *group;
    bool allow_controls;
    int64_t idle_ns;
} options = {.idle_ns = HTTP_IDLE_NS};

static char **command_line;
static const struct hardware *relay_hardware;

static const struct usage usage = {
    .command = "serve",
    .about =
        "Serves this machine's energy until Ctrl-C or TERM: as metrics for Prometheus, or as a\n"
        "relay through which users without root read CPU and memory energy.",
    .examples = "joules serve --prometheus :9410\n"
                "# For node_exporter\n"
                "joules serve --textfile /var/lib/prometheus/node-exporter/joules.prom\n"
                "# CPU energy for the group joules, who set JOULES_SOCKET to this path\n"
                "sudo joules serve --socket /run/joules/relay.sock --group joules",
    .options =
        (const struct cli_option[]){
            {0, "socket", "PATH", "run the relay there; its users set JOULES_SOCKET=PATH",
             .string = &options.socket_path},
            {0, "group", "NAME", "who may use the relay (default: joules if it exists, else ours)",
             .string = &options.group},
            {0, "allow-controls", NULL, "let them set the GPUs' power limits and clocks",
             .flag = &options.allow_controls},
            {0, "idle-timeout", "TIME", "close a connection that long without a request (10s)",
             .duration_ns = &options.idle_ns},
            {0},
        },
    .shared = (SHARED_ALL & ~SHARED_RATES) | SHARED_EXPORT,
    .defaults =
        (const char *const[]){"history", "10s", "all_devices", "on", "readings", "off", NULL},
};

static bool find_group(gid_t *id)
{
    const struct group *group = getgrnam(options.group ? options.group : USUAL_GROUP);
    *id = group ? group->gr_gid : getegid();
    if (group || !options.group)
        return true;
    char *end = NULL;
    unsigned long number = strtoul(options.group, &end, 10);
    *id = (gid_t)number;
    if (end > options.group && !*end && number < (gid_t)-1)
        return true;
    say("--group: there is no group '%s'; make it with `sudo groupadd --system %s`", options.group,
        options.group);
    return false;
}

static void log_control(const char *line)
{
    say("%s", line);
}

static void announce(const struct arguments *arguments, joules_machine *machine,
                     const struct relay_offer *offer, gid_t group_id)
{
    struct text lines = {0}, name = {0};
    const joules_notice *notice = NULL;
    for (size_t i = 0; (notice = joules_machine_notice(machine, i)); i++)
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
                    options.socket_path, text_string(&name), offer->cpu_count,
                    offer->cpu_count == 1 ? "" : "s", offer->gpu_count,
                    offer->gpu_count == 1 ? "" : "s", options.allow_controls ? "allowed" : "off");
    if (group_id == 0 && !options.group)
        message_add(&lines, "warning: only root's group may use the relay. Give --group, or run "
                            "`groupadd --system " USUAL_GROUP "` and start it again.");
    message_print(&lines);
    text_free(&lines);
    text_free(&name);
}

/* *made identifies the socket, once there is one. */
static bool start_relay(const struct arguments *arguments, struct stat *made)
{
    if (http_missing()) {
        say("--socket needs %s. Install it and build joules again.", http_missing());
        return false;
    }
    gid_t group = 0;
    if (!find_group(&group))
        return false;
    struct text why = {0};
    int fd = listen_unix(options.socket_path, group, &why);
    if (fd < 0)
        say("%s", text_string(&why));
    text_free(&why);
    if (fd < 0 || lstat(options.socket_path, made) != 0)
        return false;

    /* The relay must not be its own client. */
    unsetenv("JOULES_SOCKET");
    unsetenv("ZEUSD_SOCK_PATH");
    joules_machine *machine = NULL;
    if (joules_machine_open(arguments->config, &machine) != 0) {
        say("%s", joules_last_error());
        return false;
    }
    struct relay_offer offer;
    struct relay_settings settings = {options.allow_controls, options.idle_ns, log_control};
    if (!relay_start(fd, machine, &settings, &offer)) {
        say("cannot start the relay: %s", joules_strerror(JOULES_ENOMEM));
        return false;
    }
    relay_hardware = &machine->hardware;
    announce(arguments, machine, &offer, group);
    return true;
}

/* Another server may have taken the name since. */
static void remove_socket(const struct stat *made)
{
    struct stat now;
    if (S_ISSOCK(made->st_mode) && lstat(options.socket_path, &now) == 0 &&
        now.st_ino == made->st_ino && now.st_dev == made->st_dev)
        unlink(options.socket_path);
}

/* systemd then holds back what needs the relay, such as the exporter, until it answers. */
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

static _Noreturn void start_again(struct job *job)
{
    if (job->meter)
        job_stop(job);
    exporter_stop();
    if (!job->arguments->quiet)
        say("a new device has appeared; starting again to measure it");
    signals_restore(&job->signals);
    lookout_restart(command_line);
}

static int serve(struct arguments *arguments)
{
    struct export_options *export = &arguments->export;
    bool exports = export->prometheus || export->textfile;
    if (!exports && !options.socket_path)
        return usage_error(&usage, "nothing to serve; give --prometheus, --textfile or --socket");
    if (!options.socket_path && (options.group || options.allow_controls))
        return usage_error(&usage, "--group and --allow-controls are the relay's; add --socket");
    if (options.socket_path && !options.socket_path[0])
        return usage_error(&usage, "--socket needs a path, such as /run/joules/relay.sock");
    export->of_node = true;
    export->idle_ns = options.idle_ns;
    arguments->config->settings.wish.onlooker = true;

    /* A relay alone reads nothing until it is asked to. */
    struct job job;
    struct stat made = {0};
    if (!job_init(&job, arguments) || (options.socket_path && !start_relay(arguments, &made)) ||
        ((exports || arguments->output) && !job_open(&job, NULL))) {
        remove_socket(&made);
        job_cancel(&job);
        return STATUS_FAILED;
    }
    job.hangup_reopens = arguments->output != NULL;
    if (job.meter && joules_meter_device_count(job.meter) == 0)
        message_add(&job.messages, "warning: nothing is measured here; `joules doctor` says why");
    tell_systemd_ready();
    lookout_start(job.meter ? &job.meter->hardware : relay_hardware);
    while (!job_must_end(&job) && !lookout_has_found()) {
        if (job.meter)
            job_print_messages(&job);
        job_wait(&job, NULL, 0, INT_MAX);
        if (job_should_suspend(&job))
            job_suspend(&job);
    }
    remove_socket(&made);
    if (!job_must_end(&job))
        start_again(&job);
    if (!job.meter)
        _exit(0); /* The relay's threads may be in the driver, where exit handlers would wait. */
    job_stop(&job);
    job_exit(&job, "");
}

int command_serve(int argc, char **argv)
{
    command_line = argv;
    return options_run(&usage, argc, argv, serve);
}
