#include "net/proxy/proxy.h"

#include "base/duration.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "process/job.h"
#include "render/message.h"

static struct proxy_options options = {.listen = ":8001",
                                       .timeout_ns = 3600 * NS_PER_S,
                                       .idle_ns = 120 * NS_PER_S,
                                       .most_connections = 4096,
                                       .most_mib = 128};

static const struct usage usage = {
    .command = "proxy",
    .about = "Stands in front of an LLM server on this machine until Ctrl-C or TERM, and divides\n"
             "the energy among its requests. It keeps no prompt, reply or credential.",
    .examples = "joules proxy --upstream http://127.0.0.1:8000 --output serve.jsonl\n"
                "# For Ollama on the first GPU, with metrics by model\n"
                "joules proxy --upstream http://127.0.0.1:11434 --gpus 0 --prometheus :9410",
    .options =
        (const struct cli_option[]){
            {0, "upstream", "URL", "the server, such as http://127.0.0.1:8000",
             .string = &options.upstream},
            {0, "listen", "[HOST]:PORT",
             "where clients connect; on loopback unless HOST is given (:8001)",
             .string = &options.listen},
            {0, "no-usage", NULL, "never ask the server for a stream's token counts",
             .flag = &options.no_usage},
            {0, "timeout", "TIME",
             "give up on a silent server, or a client that takes nothing (1h)",
             .duration_ns = &options.timeout_ns},
            {0, "idle-timeout", "TIME", "close a connection that long without a request (2m)",
             .duration_ns = &options.idle_ns},
            {0, "max-connections", "N", "refuse clients past this many (4096)",
             .count = &options.most_connections},
            {0, "max-size", "MIB", "refuse a request that is larger (128)",
             .count = &options.most_mib},
            {0},
        },
    .shared = SHARED_ALL | SHARED_EXPORT,
    .defaults = (const char *const[]){"history", "30s", "readings", "off", NULL},
};

static int measure(struct arguments *arguments, struct proxy *proxy)
{
    arguments->export.has_requests = true;
    job_watch_lightly(arguments);
    struct job *job;
    bool has_started = job_init(&job, arguments, arguments->output ? JOB_HANGUP_REOPENS : 0) &&
                       job_open(job, NULL) &&
                       proxy_start(proxy, job_meter(job), arguments->quiet, job_messages(job));
    if (has_started && joules_meter_device_count(job_meter(job)) == 0)
        message_add(job_messages(job),
                    "warning: nothing is measured here; `joules doctor` says why");
    if (has_started)
        job_run(job, NULL, NULL);
    proxy_close(proxy);
    if (!has_started)
        return job_give_up(job);
    job_stop(job);
    return job_finish(job, (struct job_ending){0});
}

static int run_proxy(struct arguments *arguments)
{
    if (!options.upstream)
        return usage_error(&usage, "no server was named; add --upstream http://127.0.0.1:PORT");
    struct proxy *proxy = NULL;
    int status = proxy_prepare(&options, &proxy);
    return status ? status : measure(arguments, proxy);
}

int command_proxy(int argc, char **argv)
{
    return options_run(&usage, argc, argv, run_proxy);
}
