"""`joules proxy` between llama.cpp's server and OpenAI's client."""

import http.client
import re
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from cli_harness import wait_until
from paths import ROOT
from proxy_harness import Proxy, counts
from serve_harness import Endpoint

# OpenAI has retired plain completions, but other servers have not.
pytestmark = [pytest.mark.serving, pytest.mark.filterwarnings("ignore:deprecated")]

LLAMA = ROOT / ".venv" / "llama"
QUESTION = "What is the capital of France?"
# With no cache, the server does the same arithmetic each time.
REPEATABLE = {"temperature": 0, "max_tokens": 8, "extra_body": {"cache_prompt": False}}


class Llama:
    def __init__(self, cli):
        assert (LLAMA / "smol.gguf").exists(), "run `make test-serving`, which sets the server up"
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        options = f"--offline --host 127.0.0.1 --port {self.port} --metrics -t 1 -np 4 -c 4096"
        command = [LLAMA / "bin" / "llama-server", "-m", LLAMA / "smol.gguf", *options.split()]
        with (cli.directory / "llama.log").open("w") as log:
            self.process = cli.spawn(command, stdout=log, stderr=log)
        wait_until(lambda: '"ok"' in self.get("/health"))

    def get(self, path):
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        try:
            connection.request("GET", path)
            return connection.getresponse().read().decode()
        except ConnectionError:
            return ""
        finally:
            connection.close()

    def metric(self, name):
        return float(re.search(rf"^llamacpp:{name} (\S+)", self.get("/metrics"), re.MULTILINE)[1])


@pytest.fixture
def llama(cli, simulate):
    simulate("datacenter", free_calls=True)
    return Llama(cli)


def client_of(server):
    import openai

    client = openai.DefaultHttpxClient(trust_env=False)
    url = f"http://127.0.0.1:{server.port}/v1"
    return openai.OpenAI(base_url=url, api_key="none", max_retries=0, http_client=client)


def chat(client, text=QUESTION, **settings):
    messages = [{"role": "user", "content": text}]
    return client.chat.completions.create(model="any", messages=messages, **settings)


def complete(client, **settings):
    return client.completions.create(model="any", prompt="The capital of France is", **settings)


def parts_of(reply):
    return [part.to_dict() for part in ([reply] if hasattr(reply, "id") else reply)]


def lasting(part):
    """Without what differs from one reply to the next."""
    timings = {key: key.endswith("_n") and value for key, value in part.get("timings", {}).items()}
    return {**part, "id": "", "created": 0, "timings": timings}


def own_counts(parts):
    timings = [part["timings"] for part in parts if "timings" in part]
    cached, computed = timings[0]["cache_n"], timings[0]["prompt_n"]
    return "done", cached + computed, cached, sum(each["predicted_n"] for each in timings)


def test_the_client_sees_the_same_replies_with_and_without_the_proxy(cli, llama):
    proxy = Proxy(cli, port=llama.port)
    direct, proxied = client_of(llama), client_of(proxy)
    expected = {}
    for ask in (chat, complete):
        for settings in (
            {},
            {"stream": True},
            {"stream": True, "stream_options": {"include_usage": True}},
            {"stream": True, "n": 2},
        ):
            wanted = parts_of(ask(direct, **REPEATABLE, **settings))
            parts = parts_of(ask(proxied, **REPEATABLE, **settings))
            assert [*map(lasting, parts)] == [*map(lasting, wanted)]
            expected[parts[0]["id"]] = own_counts(parts)
    assert "Paris" in chat(direct, **REPEATABLE).choices[0].message.content
    assert [model.id for model in proxied.models.list()] == ["smol.gguf"]
    assert {row["id"]: counts(row) for row in proxy.stop()} == expected


def test_counts_equal_the_server_s_own_in_batches_and_with_cached_prompts(cli, llama):
    proxy = Proxy(cli, "--prometheus", ":0", port=llama.port)
    proxy.process.err.position = 0
    endpoint, client = Endpoint(proxy.process), client_of(proxy)

    def ask(index):
        text = "Tell me a story about a lighthouse. " * (1 + index % 4 * 3)
        return parts_of(chat(client, text, max_tokens=4 + index, stream=index % 3 > 0))

    with ThreadPoolExecutor(6) as pool:
        expected = {parts[0]["id"]: own_counts(parts) for parts in pool.map(ask, range(24))}
    prompt, cached, output = map(sum, list(zip(*expected.values()))[1:])
    assert len(expected) == 24 and cached > 0
    assert llama.metric("prompt_tokens_total") == prompt - cached
    assert llama.metric("tokens_predicted_total") == output

    # The first half minute is held back for the fit.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cli_harness.PATIENCE_S", 90)
        wait_until(lambda: endpoint.scrape().values("joules_requests_total")[:1] == [24])
    page = endpoint.scrape()
    assert page.value("joules_requests_output_tokens_total", model="smol.gguf") == output
    requests = proxy.stop()
    assert {row["id"]: counts(row) for row in requests} == expected
    assert max(row["concurrency"] for row in requests) > 3


def test_a_client_that_leaves_stops_the_server_and_a_server_that_dies_is_an_error(cli, llama):
    import openai

    proxy = Proxy(cli, port=llama.port)
    client = client_of(proxy)
    endless = {"stream": True, "max_tokens": 100_000, "extra_body": {"ignore_eos": True}}
    with chat(client, **endless) as stream:
        next(chunk for chunk in stream if chunk.choices[0].delta.content)
        assert llama.metric("requests_processing") == 1
    wait_until(lambda: llama.metric("requests_processing") == 0)
    assert llama.metric("n_decode_total") < 200

    with pytest.raises(openai.APIError, match="broke off"):
        for _ in chat(client, **endless):
            llama.process.kill()
    with pytest.raises(openai.InternalServerError, match="server is running"):
        chat(client)
    assert [row["outcome"] for row in proxy.stop()] == ["cancelled", "failed", "failed"]
