"""A collector on loopback, which reads each request with OpenTelemetry's own definitions."""

import http.server
import threading
import time

from cli_harness import wait_until
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2 as service

# What the OpenTelemetry Collector answers when all is well: an empty partial success.
ACCEPTED = service.ExportMetricsServiceResponse(partial_success={}).SerializeToString()
REJECTED = service.ExportMetricsServiceResponse(
    partial_success={"rejected_data_points": 1}
).SerializeToString()


def attributes(holder):
    found = {each.key: each.value.string_value for each in holder.attributes}
    assert len(found) == len(holder.attributes)
    return found


class Push:
    def __init__(self, request):
        self.time_s = time.monotonic()
        self.path, self.headers, self.peer = request.path, request.headers, request.client_address
        self.body = request.rfile.read(int(self.headers["Content-Length"]))
        message = service.ExportMetricsServiceRequest.FromString(self.body)
        size = message.ByteSize()
        message.DiscardUnknownFields()
        assert message.ByteSize() == size
        (resource,) = message.resource_metrics
        (scope,) = resource.scope_metrics
        self.resource, self.scope = attributes(resource.resource), scope.scope
        self.metrics = {metric.name: metric for metric in scope.metrics}
        assert len(self.metrics) == len(scope.metrics)

    def points(self, name):
        metric = self.metrics.get(name)
        return getattr(metric, metric.WhichOneof("data")).data_points if metric else []

    def values(self, name):
        return [getattr(point, point.WhichOneof("value")) for point in self.points(name)]


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        collector = self.server
        reply = collector.replies.pop(0) if collector.replies else (200, {}, ACCEPTED)
        collector.pushes.append(Push(self))
        if reply == "hang":
            collector.closing.wait()
        if reply in ("hang", "close"):
            self.close_connection = True
            return
        status, headers, body = reply
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value() if callable(value) else value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Collector(http.server.ThreadingHTTPServer):
    """Gives `replies`, each "hang", "close" or (status, headers, body), and then accepts."""

    def __init__(self, cli, *replies):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies, self.pushes, self.closing = list(replies), [], threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        for step in (self.server_close, self.shutdown, self.closing.set):
            cli.cleanup.callback(step)

    def await_pushes(self, count):
        wait_until(lambda: len(self.pushes) >= count)
        return self.pushes[:count]

    def await_push(self, condition):
        return wait_until(lambda: next(filter(condition, self.pushes[-1:]), None))
