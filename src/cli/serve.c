#include "process/serve.h"

#include "cli/commands.h"
#include "cli/options.h"
#include "net/http.h"

static struct serve_options options = {.idle_ns = HTTP_IDLE_NS};

static const struct usage usage = {
    .command = "serve",
    .about = "Serves this machine's energy until Ctrl-C or TERM: as metrics for Prometheus or\n"
             "OpenTelemetry, or as a relay through which users without root read CPU and\n"
             "memory energy.",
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

static int serve(struct arguments *arguments)
{
    if (!exporter_is_wanted(&arguments->export) && !options.socket_path)
        return usage_error(&usage,
                           "nothing to serve; give --prometheus, --textfile, --otlp or --socket");
    if (!options.socket_path && (options.group || options.allow_controls))
        return usage_error(&usage, "--group and --allow-controls are the relay's; add --socket");
    if (options.socket_path && !options.socket_path[0])
        return usage_error(&usage, "--socket needs a path, such as /run/joules/relay.sock");
    return serve_run(arguments, &options);
}

int command_serve(int argc, char **argv)
{
    options.argv = argv;
    return options_run(&usage, argc, argv, serve);
}
