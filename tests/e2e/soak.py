"""A soak test on a real model, with default supervision settings.

Clients with several API keys and priorities use gRPC and HTTP, some reading slowly, while the
worker is killed and the daemon is reloaded. Every seeded reply must equal its undisturbed one, and
memory must stay flat. The last third has no kills or loads, which would hide a leak in the worker.
"""

import argparse
import collections
import concurrent.futures
import importlib
import itertools
import json
import os
import pathlib
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request

import grpc
from grpc_tools import protoc

KEYS = [f"user{i}-0123456789abcdef" for i in range(3)]
ADMIN = "admin-0123456789abcdef"
SUMS = """root ::= "((" expr "))"
expr ::= term "+" expr | term "-" expr | term
term ::= atom "*" term | atom "/" term | atom
atom ::= "(" expr ")" | [0-9]+
"""
TREE = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 20},
        "children": {"type": "array", "items": {"$ref": "#"}},
    },
    "required": ["name", "children"],
}
# Each format as HTTP's fields and as gRPC's.
FORMATS = [
    ({}, {}),
    ({}, {}),
    ({"grammar": SUMS}, {"grammar": SUMS}),
    ({"guided_regex": "[A-Z][a-z ]{20,80}!"}, {"regex": "[A-Z][a-z ]{20,80}!"}),
    *(
        ({"json_schema": schema}, {"json_schema": json.dumps(schema)})
        for schema in (TREE, {"enum": [f"part {i}" for i in range(50_000)]})
    ),
]
TOPICS = ["a lighthouse", "tides", "bread", "a slow train", "chess"]
Case = collections.namedtuple("Case", "text seed format")


class Daemon:
    def __init__(self, flags, folder):
        self.flags, self.folder = flags, folder
        lines = [f"inference {key}\n" for key in KEYS]
        (folder / "keys").write_text("".join(lines) + f"admin {ADMIN}\n")
        self.configure("")
        addresses = ["--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0"]
        with (folder / "log").open("w") as log:
            command = [flags.bin / "droverd", "--config", folder / "drover.toml", *addresses]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        while "base URL" not in (text := (folder / "log").read_text()):
            assert self.process.poll() is None, text
            time.sleep(0.1)
        self.grpc = re.search(r"listening on (\S+)", text)[1]
        self.http = re.search(r"served on (\S+)", text)[1]

    def configure(self, keys):
        text = f"keys_file = 'keys'\n[[model]]\nsource = '{self.flags.model}'\n{keys}\n"
        (self.folder / "drover.toml").write_text(text)

    def reload(self, keys):
        self.configure(keys)
        command = [self.flags.bin / "drover", "--server", self.grpc, "reload"]
        environment = os.environ | {"DROVER_API_KEY": ADMIN}
        return subprocess.run(command, env=environment, capture_output=True, check=False)

    def open(self, path, body=None, key=ADMIN):
        data = body and json.dumps(body).encode()
        headers = {"Authorization": "Bearer " + key}
        request = urllib.request.Request(f"http://{self.http}{path}", data, headers)
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)

    def worker(self):
        return json.load(self.open("/admin/workers"))["workers"][0]


def over_http(daemon, case, key, priority, pause, stream, n=1):
    body = {"messages": [{"role": "user", "content": case.text}], "seed": case.seed, "n": n}
    body |= {"max_tokens": 60, "priority": priority, "stream": stream} | FORMATS[case.format][0]
    with daemon.open("/v1/chat/completions", body, key) as response:
        if not stream:
            return json.load(response)["choices"][0]["message"]["content"]
        text = ""
        for line in response:
            if line.startswith(b"data: [DONE]"):
                return text
            if line.startswith(b"data: "):
                choice = json.loads(line[6:])["choices"][0]
                text += choice["delta"].get("content", "") if choice["index"] == 0 else ""
                time.sleep(pause)
    raise AssertionError("the stream broke off")


def over_grpc(daemon, case, key, priority, pause, stream):
    messages = importlib.import_module("drover.v1.inference_pb2")
    stubs = importlib.import_module("drover.v1.inference_pb2_grpc")
    request = (messages.StreamChatRequest if stream else messages.ChatRequest)(
        messages=[{"role": "user", "content": case.text}],
        sampling={"seed": case.seed, "max_tokens": 60},
        response_format=FORMATS[case.format][1],
        priority=priority,
    )
    metadata = [("authorization", "Bearer " + key)]
    with grpc.insecure_channel(daemon.grpc, [("grpc.enable_http_proxy", 0)]) as channel:
        stub = stubs.InferenceServiceStub(channel)
        if not stream:
            return stub.Chat(request, metadata=metadata).content
        text = ""
        for part in stub.StreamChat(request, metadata=metadata):
            text += part.content
            time.sleep(pause)
        return text


def client(daemon, expected, seed, end):
    choose = random.Random(seed).choice
    outcomes = collections.Counter()
    while time.monotonic() < end:
        case = choose(list(expected))
        how = (
            choose(KEYS),
            choose([-1, 0, 0, 0, 1]),
            choose([0, 0, 0, 0.1]),
            choose([True, False]),
        )
        try:
            if choose([True, False]):
                text = over_grpc(daemon, case, *how)
            else:
                text = over_http(daemon, case, *how, n=choose([1, 1, 1, 6]))
            outcomes["equal" if text == expected[case] else f"differs: {text!r}"] += 1
        except (grpc.RpcError, urllib.error.URLError, KeyError, AssertionError) as error:
            outcomes[f"failed: {error!r}"] += 1
    return outcomes


def disturb(daemon, seconds):
    """Returns what it did, and each second's resident memory of the daemon and the worker."""
    done, memory, start = collections.Counter(), [], time.monotonic()
    settings, next_kill, next_reload = "", 20, 10
    changes = itertools.cycle(["slots = 3", "context = 4000000", "slots = 4"])
    while (now := time.monotonic() - start) < seconds:
        worker, stormy = daemon.worker(), now < seconds * 2 / 3
        pages = int(pathlib.Path(f"/proc/{daemon.process.pid}/statm").read_text().split()[1])
        memory.append((now, pages * os.sysconf("SC_PAGESIZE"), int(worker["memory_bytes"])))
        # Ten crashes in five minutes would quarantine the device.
        if stormy and now > next_kill and worker["pid"]:
            os.kill(worker["pid"], signal.SIGKILL)
            done["kills"] += 1
            next_kill = now + 35
        elif now > next_reload:
            wanted = next(changes) if stormy else settings
            result = daemon.reload(wanted)
            assert (result.returncode != 0) == wanted.startswith("context"), result.stderr
            settings = wanted if result.returncode == 0 else settings
            done["reloads" if result.returncode == 0 else "refused reloads"] += 1
            next_reload = now + 23
        time.sleep(1)
    return done, memory


def soak(daemon, seconds):
    cases = [
        Case(
            f"Here are some notes. {'It was a calm day. ' * 12 * (seed % 3)}Describe {topic}.",
            seed,
            kind,
        )
        for seed, (topic, kind) in enumerate(itertools.product(TOPICS, range(len(FORMATS))))
    ]
    expected = {case: over_http(daemon, case, KEYS[0], 0, 0, stream=False) for case in cases}
    with concurrent.futures.ThreadPoolExecutor(8) as threads:
        end = time.monotonic() + seconds
        clients = [threads.submit(client, daemon, expected, seed, end) for seed in range(8)]
        done, memory = disturb(daemon, seconds)
    outcomes = sum((one.result() for one in clients), collections.Counter())
    metrics = daemon.open("/metrics").read().decode()
    for name in ("resumes", "preemptions", "worker_restarts"):
        done[name] = int(re.search(rf"\ndrover_{name}_total\S* (\d+)", metrics)[1])
    print(dict(outcomes), dict(done), "Peak MB in each tenth of the run:", sep="\n")
    flat = True
    # The worker's memory is compared only within the last third.
    for column, name, first in ((1, "daemon", 2), (2, "worker", 7)):
        peaks = [
            max((row[column] for row in memory if int(row[0] * 10 / seconds) == tenth), default=0)
            for tenth in range(10)
        ]
        print(name, *(round(peak / 1e6) for peak in peaks))
        flat = flat and peaks[-1] < 1.15 * max(peaks[first : first + 2])
    return flat and list(outcomes) == ["equal"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=pathlib.Path, required=True)
    parser.add_argument("--model", required=True)
    parser.add_argument("--seconds", type=int, default=600)
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        proto = pathlib.Path(__file__).parents[2] / "proto"
        standard = pathlib.Path(protoc.__file__).parent / "_proto"
        outputs = [f"--python_out={folder}", f"--grpc_python_out={folder}"]
        files = map(str, proto.glob("drover/v1/*.proto"))
        assert protoc.main(["protoc", f"-I{proto}", f"-I{standard}", *outputs, *files]) == 0
        sys.path.append(folder)
        daemon = Daemon(flags, pathlib.Path(folder))
        try:
            passed = soak(daemon, flags.seconds)
        finally:
            daemon.process.terminate()
            daemon.process.wait()
    print("Passed." if passed else "FAILED.")
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
