"""Checks reasoning, JSON and tool calls on a real model, through the openai package.

Each tool task is a conversation of several turns. It runs twice on Drover, once with the worker
killed in mid-reply, and both runs must be equal. It then runs on llama-server with the same file.
"""

import argparse
import collections
import contextlib
import datetime
import json
import os
import pathlib
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from typing import Literal

import httpx
import openai
import pydantic


class Arguments(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", strict=True)


class Weather(Arguments):
    """Gets the current weather in a city."""

    city: str
    unit: Literal["celsius", "fahrenheit"]


class Convert(Arguments):
    """Converts money between currencies, given as three-letter codes."""

    amount: float
    source: str = pydantic.Field(pattern="^[A-Z]{3}$")
    target: str = pydantic.Field(pattern="^[A-Z]{3}$")


class Meeting(Arguments):
    """Books a meeting."""

    title: str
    date: datetime.date
    people: list[str]


class Search(Arguments):
    """Finds files by name."""

    pattern: str
    limit: int = pydantic.Field(ge=1, le=50)


TOOLS = {"get_weather": Weather, "convert": Convert, "book_meeting": Meeting, "find_files": Search}
RESULTS = {
    "get_weather": '{"temperature": 18, "sky": "clear"}',
    "convert": '{"result": 412.5}',
    "book_meeting": '{"booked": true}',
    "find_files": '["a/one", "b/two"]',
}
# For each tool, a first request and a follow-up, with five values to put in them.
ASKS = {
    "get_weather": (
        "What is the weather in {}, in celsius?",
        "And in Lima, in fahrenheit?",
        ["Oslo", "São Paulo", "Kyoto", "Cairo", "Köln"],
    ),
    "convert": (
        "Convert {}.",
        "Now convert 7 US dollars to euros.",
        [f"{n} euros to {to}" for n, to in enumerate(["yen", "GBP", "francs", "INR", "CAD"], 40)],
    ),
    "book_meeting": (
        "Book a meeting called {} with Ana and Bo on 3 March 2027.",
        "Book another, called Retro, with only Bo, a day later.",
        ["Budget", '"Q1 plan"', "Hiring", "Launch", "R&D sync"],
    ),
    "find_files": (
        "Find up to 5 files that match {}.",
        "Now find up to 20 that match *.md.",
        ["*.py", "report*", "*.tar.gz", "test_*.cc", "*.log"],
    ),
}
NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}
CALL_AS_TEXT = re.compile(r'"name":\s*"[^"]*",\s*"(?:arguments|parameters)"')
MOST_STEPS = 3
LOCAL = httpx.Client(trust_env=False, timeout=900)


@contextlib.contextmanager
def serving(command_for, log):
    """Runs a server on a free port until it is healthy, and yields its address."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with (
        log.open("w") as out,
        subprocess.Popen(command_for(port), stdout=out, stderr=out) as server,
    ):
        try:
            while True:
                assert server.poll() is None, log.read_text()
                with contextlib.suppress(httpx.TransportError):
                    if LOCAL.get(f"http://127.0.0.1:{port}/health").is_success:
                        break
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def chat_of(address):
    client = openai.OpenAI(base_url=address + "/v1", api_key="-", http_client=LOCAL, max_retries=0)
    return client.chat.completions


def check_reasoning(chat):
    asked = [{"role": "user", "content": "What is 17 + 25? Give the sum and a short reason."}]
    common = {"model": "", "messages": asked, "seed": 1, "max_tokens": 400}
    budget = {"reasoning_budget": 120}
    stopped = chat.create(**common, stop=["."], extra_body=budget).choices[0].message
    assert "." in stopped.reasoning_content and stopped.content and "." not in stopped.content
    schema = {"properties": {"sum": {"type": "integer"}}, "required": ["sum"]}
    answer = chat.create(**common, extra_body=budget | {"json_schema": schema}).choices[0].message
    assert answer.reasoning_content and json.loads(answer.content) == {"sum": 42}, answer
    print("Stop strings spare the reasoning, and JSON follows it.", flush=True)


def one_reply(chat, messages, seed, extra, on_output):
    """Streams a reply. Returns it as a message, and how often it was resumed."""
    tools = [
        {
            "type": "function",
            "function": {"name": n, "description": t.__doc__, "parameters": t.model_json_schema()},
        }
        for n, t in TOOLS.items()
    ]
    message, calls, resumes = {"role": "assistant", "content": ""}, {}, 0
    options = {"seed": seed, "max_tokens": 700, "stream": True, "extra_body": extra}
    for chunk in chat.create(model="", messages=messages, tools=tools, **options):
        for choice in chunk.choices:
            message["content"] += choice.delta.content or ""
            resumes += getattr(choice, "drover", {}).get("resumes", 0)
            for part in choice.delta.tool_calls or []:
                function = {"name": part.function.name, "arguments": ""}
                # The ids are random, so they are replaced to make runs comparable.
                new = {"id": f"call{len(messages):03}{part.index:02}", "type": "function"}
                call = calls.setdefault(part.index, new | {"function": function})
                call["function"]["arguments"] += part.function.arguments or ""
            if calls or message["content"]:
                on_output()
    return message | ({"tool_calls": list(calls.values())} if calls else {}), resumes


def is_valid(function):
    try:
        TOOLS[function["name"]].model_validate_json(function["arguments"])
    except (KeyError, pydantic.ValidationError):
        return False
    return True


def run_task(chat, task, seed, extra, counts, on_output=lambda: None):
    name, asks = task
    messages = []
    for ask in asks:
        messages.append({"role": "user", "content": ask})
        counts["requests"] += 1
        right = False
        for _ in range(MOST_STEPS):
            try:
                message, resumes = one_reply(chat, messages, seed, extra, on_output)
            except openai.APIError as error:
                print("  error:", error.message[:200])
                counts.update(["errors", "calls"])
                return messages
            messages.append(message)
            counts["resumes"] += resumes
            # A call that came back as text was attempted, and is not valid.
            counts["calls"] += len(CALL_AS_TEXT.findall(message["content"]))
            for call in message.get("tool_calls", []):
                valid = is_valid(call["function"])
                counts.update({"calls": 1, "valid": int(valid)})
                right = right or (valid and call["function"]["name"] == name)
                result = RESULTS[call["function"]["name"]] if valid else "Error: invalid call"
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
            if "tool_calls" not in message:
                break
        counts["answered by the right tool"] += right
    return messages


def run_killed(address, task, seed, extra, counts):
    pids = [LOCAL.get(address + "/admin/workers").json()["workers"][0]["pid"]]

    def kill():
        if pids:
            os.kill(pids.pop(), signal.SIGKILL)

    return run_task(chat_of(address), task, seed, extra, counts, kill)


def report(server, counts):
    share = counts["valid"] / max(counts["calls"], 1)
    print(f"{server}: {share:.0%} of calls valid; {dict(counts)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=pathlib.Path, required=True)
    parser.add_argument("--llama-server", type=pathlib.Path, required=True)
    parser.add_argument("--model", default="hf:HuggingFaceTB/SmolLM3-3B:Q4_K_M")
    parser.add_argument("--tasks", type=int, default=20, help="how many of the 20 to run")
    parser.add_argument("--think", action="store_true", help="let the model reason in the tasks")
    parser.add_argument("--peer-template", help="a chat template file for llama-server to use")
    parser.add_argument("--show", action="store_true", help="print each conversation")
    flags = parser.parse_args()
    extra = {} if flags.think else NO_THINKING
    tasks = [
        (name, [first.format(values[i]), second])
        for i in range(5)
        for name, (first, second, values) in ASKS.items()
    ][: flags.tasks]
    ours, killed, theirs = (collections.Counter() for _ in range(3))
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        (folder / "drover.toml").write_text(
            f"[supervision]\nquarantine_crashes = 100\nbackoff_max = '1s'\n"
            f"[[model]]\nsource = '{flags.model}'\n"
        )
        daemon = [
            flags.bin / "droverd",
            "--config",
            folder / "drover.toml",
            "--grpc",
            "127.0.0.1:0",
        ]
        with serving(
            lambda port: [*daemon, "--http", f"127.0.0.1:{port}"], folder / "log"
        ) as address:
            model = LOCAL.get(address + "/v1/models").json()["data"][0]
            print(f"{model['id']}: the tool format is {model['tool_format']}", flush=True)
            if "reasoning" in model["capabilities"]:
                check_reasoning(chat_of(address))
            for seed, task in enumerate(tasks):
                calm = run_task(chat_of(address), task, seed, extra, ours)
                killed["equal"] += calm == run_killed(address, task, seed, extra, killed)
                if flags.show:
                    print(json.dumps(calm, ensure_ascii=False), flush=True)
            pid = LOCAL.get(address + "/admin/workers").json()["workers"][0]["pid"]
            file = re.search(r"/\S+\.gguf", pathlib.Path(f"/proc/{pid}/maps").read_text())[0]
        report("Drover", ours)
        print(f"With a kill in each: {killed['equal']} of {len(tasks)} tasks equal, ", end="")
        print(f"{killed['resumes']} replies resumed", flush=True)
        peer = [flags.llama_server, "--model", file, "--jinja", "--ctx-size", "8192"]
        peer += ["--chat-template-file", flags.peer_template] if flags.peer_template else []
        with serving(lambda port: [*peer, "--port", str(port)], folder / "log") as address:
            for seed, task in enumerate(tasks):
                messages = run_task(chat_of(address), task, seed, extra, theirs)
                if flags.show:
                    print(json.dumps(messages, ensure_ascii=False), flush=True)
        report("llama-server", theirs)
    sys.exit(0 if killed["equal"] == len(tasks) else 1)


if __name__ == "__main__":
    main()
