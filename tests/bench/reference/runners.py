"""Kills a vendor's program under load, and checks that no reply belongs to another request.

runners.py NAME [URL]: NAME is the program's file name, and the daemon at URL serves only that model.
Each of four clients asks about a thing of its own, and no reply may name another client's thing.
"""

import collections
import concurrent.futures
import json
import os
import pathlib
import signal
import sys
import time
import urllib.error
import urllib.request

NAME = sys.argv[1]
BASE = sys.argv[2] if len(sys.argv) > 2 else "http://127.0.0.1:8080"
THINGS = ["giraffe", "submarine", "accordion", "volcano"]


def call(path, body=None):
    with urllib.request.urlopen(BASE + path, body and json.dumps(body).encode()) as response:
        return json.load(response)


def client(thing):
    counts = collections.Counter()
    for _ in range(5):
        messages = [{"role": "user", "content": f"Answer in a few words.\nWhat is a {thing}?"}]
        try:
            choice = call("/v1/chat/completions", {"messages": messages, "max_tokens": 24})[
                "choices"
            ][0]
        except urllib.error.HTTPError as error:
            counts[json.load(error)["error"]["code"]] += 1
            continue
        text = choice["message"]["content"].lower()
        counts["replies"] += 1
        counts["name their own thing"] += thing in text
        counts["name another's"] += any(other in text for other in THINGS if other != thing)
        counts["started over"] += choice["drover"]["resumes"] > 0
    return counts


def programs(worker):
    for task in pathlib.Path(f"/proc/{worker}/task").glob("*/children"):
        for pid in task.read_text().split():
            if NAME in pathlib.Path(f"/proc/{pid}/cmdline").read_text():
                yield int(pid)


with concurrent.futures.ThreadPoolExecutor(len(THINGS)) as pool:
    clients, kills = [pool.submit(client, thing) for thing in THINGS], 0
    while kills < 3 and concurrent.futures.wait(clients, timeout=3).not_done:
        worker = call("/admin/workers")["workers"][0]
        for program in programs(worker["pid"]) if worker["running_requests"] else []:
            os.kill(program, signal.SIGKILL)
            kills += 1
            time.sleep(1)
    print(
        NAME, kills, "kills:", dict(sum((one.result() for one in clients), collections.Counter()))
    )
