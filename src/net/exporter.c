#include "net/exporter.h"

#include "api/session.h"
#include "base/os.h"
#include "net/exposition.h"
#include "net/http.h"
#include "net/listen.h"
#include "net/metrics.h"
#include "record/output.h"
#include "render/destination.h"
#include "render/message.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LEAST_WRITE_PERIOD_NS (100 * NS_PER_MS)
/* How long a slow disk may hold up our exit. */
#define LAST_WRITE_WAIT_NS (2 * NS_PER_S)

static const struct file_kind textfile_kind = {".prom", "# HELP "};

struct exporter {
    struct export_options options;
    struct metrics *metrics; /* NULL unless it has started. */
    int fd;
    struct text address;

    struct text path;
    int64_t write_period_ns;
    bool writing;
    atomic_bool stopping, written;
    struct wakeup changed;
    atomic_int write_error; /* The first. */
    bool error_reported;

    struct otlp_push *push;
};

bool exporter_is_wanted(const struct export_options *options)
{
    return options->prometheus || options->textfile || options->otlp.url;
}

bool exporter_check(const struct export_options *options)
{
    struct endpoint endpoint;
    struct text path = {0}, why = {0};
    if (options->prometheus && !endpoint_parse(options->prometheus, &endpoint))
        text_printf(&why,
                    "--prometheus: '%s' is not [HOST]:PORT; write :9410 for this machine alone, "
                    "0.0.0.0:9410 for the network, or [::1]:9410",
                    options->prometheus);
    else if (options->textfile && output_expand(options->textfile, &path, &why) && path.length == 0)
        text_add(&why, "--textfile needs a file name, such as joules.prom");
    else if (options->textfile && why.length == 0)
        output_may_replace(text_string(&path), textfile_kind, &why);
    if (why.length == 0)
        otlp_check(&options->otlp, &why);
    bool valid = why.length == 0;
    if (!valid)
        say("%s", why.bytes);
    text_free(&path);
    text_free(&why);
    return valid;
}

/* ---- HTTP ---- */

static bool answer(void *metrics, const struct http_request *request, struct http_reply *reply)
{
    const char *path = request->path;
    reply->type = "text/plain; charset=utf-8";
    if (request->post) {
        reply->status = 405;
    } else if (!strcmp(path, "/metrics") || !strcmp(path, "/metrics/") || !strcmp(path, "/")) {
        reply->type = EXPOSITION_TYPE;
        reply->status = metrics_page(metrics, &reply->body) ? 200 : 503;
    } else if (!strcmp(path, "/health") || !strcmp(path, "/healthz")) {
        reply->status = metrics_health(metrics, &reply->body) ? 200 : 503;
    } else {
        reply->status = 404;
        text_add(&reply->body, "there are /metrics and /health\n");
    }
    return true;
}

static bool take_port(struct exporter *exporter, const char *address)
{
    struct endpoint endpoint;
    struct text why = {0};
    if (http_missing()) {
        say("--prometheus needs %s. Install it and build joules again, or use --textfile.",
            http_missing());
        return false;
    }
    endpoint_parse(address, &endpoint);
    exporter->fd = listen_tcp(&endpoint, &exporter->address, &why);
    if (exporter->fd < 0)
        say("--prometheus: %s", text_string(&why));
    text_free(&why);
    return exporter->fd >= 0;
}

/* ---- The text file ---- */

static bool take_path(struct exporter *exporter, const char *pattern)
{
    struct text why = {0};
    output_expand(pattern, &exporter->path, &why);
    text_free(&why);
    const char *path = text_string(&exporter->path);
    struct stat status;
    if (path[exporter->path.length - 1] == '/' ||
        (lstat(path, &status) == 0 && !S_ISREG(status.st_mode))) {
        say("--textfile: %s is not a plain file; name one, such as joules.prom", path);
        return false;
    }
    char *copy = strdup(path);
    int error = copy ? output_make_directories(path) : ENOMEM;
    if (!error && access(dirname(copy), W_OK | X_OK) != 0)
        error = errno;
    free(copy);
    if (error)
        say("--textfile: cannot write %s: %s. Choose a directory that you may write in.", path,
            strerror(error));
    return !error;
}

static int fill(int fd, const void *page)
{
    return output_write(fd, page);
}

static void *keep_writing(void *context)
{
    struct exporter *exporter = context;
    struct text page = {0};
    for (bool last = false; !last;) {
        unsigned seen = wakeup_count(&exporter->changed);
        last = exporter->stopping;
        text_clear(&page);
        /* node_exporter runs as another user. */
        int none = 0, error = metrics_page(exporter->metrics, &page)
                                  ? output_replace(exporter->path.bytes, 0644, fill, &page)
                                  : 0;
        atomic_compare_exchange_strong(&exporter->write_error, &none, error);
        if (!last)
            wakeup_wait(&exporter->changed, seen, joules_now_ns() + exporter->write_period_ns);
    }
    text_free(&page);
    exporter->written = true;
    wakeup_signal(&exporter->changed);
    return NULL;
}

void exporter_collect_warnings(struct exporter *exporter, struct text *messages)
{
    otlp_collect_warnings(exporter ? exporter->push : NULL, messages);
    if (!exporter || exporter->write_error == 0 || exporter->error_reported)
        return;
    exporter->error_reported = true;
    message_add(messages,
                "warning: cannot write %s: %s. Its metrics are stale until that is fixed.",
                exporter->path.bytes, strerror(exporter->write_error));
}

/* ---- The life cycle ---- */

static void add_request(void *context, const char *model, const joules_share *share)
{
    metrics_add_request(((struct exporter *)context)->metrics, model, share);
}

bool exporter_prepare(const struct export_options *options, joules_config *config,
                      struct exporter **exporter)
{
    static struct exporter only; /* Its threads are never joined. */
    *exporter = exporter_is_wanted(options) ? &only : NULL;
    if (!*exporter)
        return true;
    only.options = *options;
    if (options->has_requests)
        config_set_request_hook(config, add_request, &only);
    joules_config_set(config, "telemetry", "load,throttle,limit,clocks");
    if (options->otlp.url && http_missing()) {
        say("--otlp needs %s. Install it and build joules again.", http_missing());
        return false;
    }
    return (!options->prometheus || take_port(&only, options->prometheus)) &&
           (!options->textfile || take_path(&only, options->textfile));
}

bool exporter_start(struct exporter *exporter, joules_meter *meter, const joules_config *config,
                    bool quiet, struct text *messages)
{
    if (!exporter)
        return true;
    const struct export_options *options = &exporter->options;
    /* The run's own record did not exist yet when the options were checked. */
    if (options->textfile && !destination_may_replace(text_string(&exporter->path), textfile_kind))
        return false;
    struct metrics *metrics = exporter->metrics = metrics_new(
        meter,
        &(struct metrics_settings){options->dialect, !options->of_node, options->has_steps,
                                   config_view(config).labels, config_view(config).label_count});
    int64_t idle_ns = options->idle_ns ? options->idle_ns : HTTP_IDLE_NS;
    exporter->write_period_ns = max_ns(config_view(config).interval_ns, LEAST_WRITE_PERIOD_NS);
    if (metrics && options->textfile)
        exporter->writing = thread_start_detached("joules-textfile", keep_writing, exporter);
    if (!metrics || (options->textfile && !exporter->writing) ||
        (options->otlp.url && !(exporter->push = otlp_start(&options->otlp, metrics))) ||
        (options->prometheus && !http_start(exporter->fd, idle_ns, answer, metrics))) {
        say("cannot serve metrics: %s", joules_strerror(JOULES_ENOMEM));
        return false;
    }
    /* A port that the system chose cannot be known otherwise. */
    struct endpoint endpoint;
    if (options->prometheus && endpoint_parse(options->prometheus, &endpoint) &&
        (!quiet || strtol(endpoint.port, NULL, 10) == 0))
        message_add(messages, "prometheus endpoint at http://%s/metrics",
                    text_string(&exporter->address));
    if (exporter->push && !quiet)
        message_add(messages, "otlp exporter pushing to %s", otlp_address(exporter->push));
    const char *suffix = strrchr(text_string(&exporter->path), '.');
    if (options->textfile && (!suffix || strcmp(suffix, ".prom") != 0))
        message_add(messages, "warning: node_exporter reads only files whose names end in .prom");
    return true;
}

void exporter_set_metric(void *context, const char *name, double value)
{
    const struct exporter *exporter = context;
    if (exporter)
        metrics_set_training(exporter->metrics, name, value);
}

void exporter_add_step(void *context, joules_window *settled, int64_t number, int64_t gap)
{
    const struct exporter *exporter = context;
    if (exporter)
        metrics_add_step(exporter->metrics, settled, number, gap);
}

void exporter_stop(struct exporter *exporter)
{
    if (!exporter || !exporter->metrics)
        return;
    metrics_finish(exporter->metrics);
    exporter->stopping = true;
    wakeup_signal(&exporter->changed);
    int64_t deadline_ns = joules_now_ns() + LAST_WRITE_WAIT_NS;
    otlp_stop(exporter->push);
    if (exporter->writing)
        wakeup_wait_for(&exporter->changed, &exporter->written, deadline_ns);
    metrics_release(exporter->metrics);
}
