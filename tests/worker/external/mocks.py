"""Mocks of vendors' programs: mocks.py KIND [THEIR FLAGS...].

Each answers a line L with "You said: L >> ok". Words in a prompt change that, and those that are
faults strike once each, by leaving a file in $FAULT_DIR. Pids and prompts are appended to files there.
"""

import argparse
import contextlib
import http.server
import json
import os
import pathlib
import random
import re
import signal
import sys
import time
import urllib.request

FOLDER = pathlib.Path(os.environ["FAULT_DIR"])


def note(name, text):
    with (FOLDER / name).open("a", encoding="utf-8") as file:
        file.write(f"{text}\n")


def once(word, prompt):
    found = re.search(word + r"\d*", prompt)
    if not found or (FOLDER / found.group()).exists():
        return False
    note(found.group(), "")
    return True


def answer(line):
    return "many more words, " * 10_000 if "ENDLESS" in line else f"You said: {line} >> ok"


def tokens(text):
    data = text.encode()
    return [data[at : at + 3] for at in range(0, len(data), 3)]


class Axera:
    """main_axcl_aarch64, and with `context` the builds that keep history."""

    def __init__(self, context):
        parser = argparse.ArgumentParser()
        parser.error = lambda message: sys.exit(message)
        parser.add_argument("--prompt", required=not context)
        parser.add_argument("--devices", required=context)
        parser.add_argument("--continue", dest="loop", type=int, default=int(context))
        parser.add_argument("--live_print", type=int, default=0)
        parser.add_argument("--tokenizer")
        self.flags = parser.parse_args(sys.argv[2:])
        self.context, self.history, self.stop, self.unflushed = context, "", False, b""
        self.random = random.Random(1)

    def put(self, text):
        self.unflushed += text if isinstance(text, bytes) else text.encode()

    def flush(self):
        while self.unflushed:
            size = self.random.choice([1, 2, 7, 40, 4096])
            with contextlib.suppress(BrokenPipeError):
                os.write(1, self.unflushed[:size])
            self.unflushed = self.unflushed[size:]
            os.sched_yield()

    def log(self, level, function, text):
        colour = {"I": 32, "N": 35, "W": 33, "E": 31}[level]
        self.put(f"\x1b[1;30;{colour}m[{level}][{function:>32}][{123:4}]: {text}\x1b[0m\n")

    def die(self):
        self.put(
            "[2025-09-01 10:00:00.123][4321][W][device manager][listen][292]: device 1 is dead\n"
        )
        self.flush()
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        while True:
            time.sleep(9)

    def turn(self, line):
        note("prompts", line)
        time.sleep(0.02 if "ENDLESS" in line else 0)  # An early SIGINT is lost.
        self.stop = False
        reply = "" if len(line) > 4096 else self.history + answer(line)
        self.history = "(again) " if self.context else ""
        if self.context:
            self.log("I", "Run", "ttft: 512.00 ms")
        for index, token in enumerate(tokens(reply) if self.flags.live_print else []):
            if self.stop:
                break
            if index == 4 and once("DEAD", line):
                self.die()
            if index == 4 and "POISON" in line:
                time.sleep(0.05)  # The daemon gets the start of the reply first.
                os._exit(139)
            if index == 4 and once("LATE", line):
                time.sleep(0.05)
                os._exit(139)
            if index == 4 and once("ERROR", line):
                self.log("E", "Run", "layer 3 failed\nret=-1")
            while index == 4 and (FOLDER / "hold").exists() and "HOLD" in line:
                time.sleep(0.01)
            self.put(token)
            if index % 3 == 2:
                self.flush()
                time.sleep(0.001 if "ENDLESS" in line else 0)
        self.put("\n\n")
        self.log("N", "Run", "hit eos,avg 13.41 token/s\n")
        if not self.flags.live_print:
            self.put(reply + "\n")

    def run(self):
        signal.signal(signal.SIGINT, lambda *_: setattr(self, "stop", True))
        self.put("build time: Feb 13 2025 15:44:57\n")
        self.log("I", "Init", "LLM init start")
        if self.flags.tokenizer:
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                self.flags.tokenizer + "/bos_id"
            )
        self.put(
            "bos_id: -1, eos_id: 151645\n\r\x1b[32m 50% | ████    |\x1b[0m\r\x1b[32m100% | ████████ |\x1b[0m\n"
        )
        self.log("I", "Init", "max_token_len : 1024")
        self.log("I", "load_config", 'load config: \n{\n    "enable_temperature": true\n}\n')
        self.log("I", "Init", "LLM init ok")
        if self.flags.prompt:
            self.turn(self.flags.prompt)
        if self.flags.loop:
            self.put('Type "q" to exit, Ctrl+c to stop current running\n')
        line = ""
        while self.flags.loop:
            self.put("prompt >> " if self.context else ">> ")
            self.flush()
            if once("STRAY", line):
                self.put("Hello! How can I help you today?\n")
                self.flush()
            line = sys.stdin.buffer.readline().decode().removesuffix("\n")
            if line == "q":
                time.sleep(2 if (FOLDER / "slow-quit").exists() else 0)
                note("quit", "q")
                break
            if self.context and line in ("reset", "dd"):
                self.history = ""
                self.log("I", "main", "reset kvcache")
            elif line:
                self.turn(line)
        self.flush()


def rockchip():
    def put(text):
        # As C's stdio does, which it never tells to flush.
        if os.isatty(1):
            os.write(1, text.encode())

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    put("rkllm init start\nrkllm init success\n\n[0] A question\n[1] Another\n")
    history = ""
    while True:
        put("\nuser: ")
        line = sys.stdin.readline().removesuffix("\n")
        if line == "exit":
            return
        if line == "clear":
            history = ""
            continue
        line = {"0": "A question", "1": "Another"}.get(line, line)
        put("robot: " + history + answer(line))
        history = "(again) "  # As in a demo that was edited to keep its history.
        if "RUNON" in line:
            put("\n\nuser: ")
            put("and on")
        put("\\run error\n" if once("ERROR", line) else "\n")
        time.sleep(99 if "ENDLESS" in line else 0)


def genie():
    parser = argparse.ArgumentParser()
    parser.add_argument("-c", required=True)
    parser.add_argument("-p", required=True)
    prompt = parser.parse_args(sys.argv[2:]).p
    note("prompts", prompt)
    print(f"Using libGenie.so version 1.1.0\n\n[PROMPT]: {prompt}\n\n[BEGIN]: ", end="")
    print("It ends in [END], as ever.", end="", flush=True)
    if once("CRASH", prompt):
        os.abort()
    if "FULL" in prompt:
        sys.exit("Failed to query")
    print("[END]\n\n[KPIS]:\nInit Time: 1 us")


class Server(http.server.BaseHTTPRequestHandler):
    """Is loading at first, wants its exact name, ignores `stop` and `max_tokens`, and decides."""

    loading = 2

    def log_message(self, *_):
        pass

    def reply(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body, indent=1).encode())

    def event(self, **choice):
        self.wfile.write(b"data: " + json.dumps({"choices": [choice]}).encode() + b"\r\n\r\n")

    def do_GET(self):
        self.reply(200, {"data": [{"id": "vendor/exact"}]})

    def body(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        note("prompts", json.dumps(body))
        return body

    def start(self):
        self.send_response(200)
        self.end_headers()

    def do_POST(self):
        body = self.body()
        Server.loading -= 1
        line = body["messages"][-1]["content"] if "messages" in body else ""
        if Server.loading >= 0 or once("BUSY", line):
            return self.reply(503, {})
        if body.get("model") != "vendor/exact" or "REFUSE" in line:
            return self.reply(400, {"error": f"secret vendor words about {line}"})
        if "FAIL" in line or (FOLDER / f"broken{os.getpid()}").exists():
            print(f"cannot answer {line}", file=sys.stderr, flush=True)
            return self.reply(500, {"error": f"secret vendor words about {line}"})
        if self.path == "/v1/systemone":
            answer_ = {"noul": 0.9225, "probabilities": {"a": 0.9225, "b": 0.0775}}
            return self.reply(200, {"answers": dict.fromkeys(body["questions"], answer_)})
        if "WHOLE" in line:
            choice = {"message": {"content": answer(line)}, "finish_reason": "length"}
            return self.reply(200, {"choices": [choice]})
        self.start()
        self.event(delta={"reasoning_content": "Hm, ok."})
        for word in re.findall(r"\S+\s*", answer(line)):
            self.event(delta={"content": word})
            if once("CUT", line):
                return None
        self.event(delta={}, finish_reason="stop")
        self.wfile.write(b'data: {"usage": {"prompt_tokens": 77, "completion_tokens": 9}}\n\n')
        return self.wfile.write(b"data: [DONE]\n\n")


class Flm(Server):
    """flm serve llama3.2:3b. It answers with the name of the model that it has loaded."""

    catalogue = ("deepseek-r1:8b", "llama3.2:1b", "llama3.2:3b")
    loaded = "llama3.2:3b"

    def do_GET(self):
        self.reply(200, {"data": [{"id": name} for name in self.catalogue]})

    def do_POST(self):
        body = self.body()
        wanted = body.get("model", Flm.loaded)
        Flm.loaded = wanted if wanted in self.catalogue else "llama3.2:1b"
        line = body["messages"][-1]["content"]
        if "LONG" in line:
            return self.reply(400, {"error": {"message": "Max length reached!", "code": 400}})
        self.start()
        self.event(delta={"content": Flm.loaded})
        self.event(delta={}, finish_reason="cancel" if "CANCEL" in line else "stop")
        return self.wfile.write(b"data: [DONE]\n\n")


class Axllm(Server):
    """axllm serve. It answers with its card, and with whether it samples."""

    def do_POST(self):
        body = self.body()
        if body.get("model") != "vendor/exact":
            return self.reply(400, {"error": {"message": "no such model"}})
        self.start()
        if len(body["messages"][-1]["content"]) > 8192:
            return self.wfile.write(b'data: {"error": {"type": "model_error"}}\n\n')
        greedy = "temperature" not in body and "top_p" not in body
        card = os.environ.get("AXLLM_DEVICES", "0")
        self.event(delta={"content": f"card {card}, {'greedy' if greedy else 'sampled'}"})
        self.event(delta={}, finish_reason="stop")
        return self.wfile.write(b"data: [DONE]\n\n")


class Hailo(Server):
    """hailo-ollama 5.1.1, which streams only on Ollama's endpoint, and reports errors with 200."""

    def do_GET(self):
        if self.path == "/api/tags":
            return self.reply(200, {"models": [{"name": "qwen2:1.5b"}]})
        return self.reply(404, {})

    def line(self, content, **more):
        event = {"message": {"role": "assistant", "content": content}, **more}
        self.wfile.write(json.dumps(event).encode() + b"\r\n")

    def do_POST(self):
        body = self.body()
        options = body.get("options", {})
        if self.path != "/api/chat":
            return self.reply(200, {"error": "no streaming here"})
        if body.get("model") != "qwen2:1.5b":
            return self.reply(200, {"error": "no such model"})
        if 0 in (options.get("top_k"), options.get("frequency_penalty")):
            return self.reply(500, "invalid argument")
        self.start()
        words = re.findall(r"\S+\s*", answer(body["messages"][-1]["content"]))
        sent = words[: options.get("num_predict", 9999) - 1]
        for word in sent:
            self.line(word, done=False)
        return self.line("", done=True, done_reason="stop" if sent == words else "length")


def serve(handler, port=None):
    time.sleep(0.1)
    port = port or sys.argv[sys.argv.index("--port") + 1]
    server = http.server.ThreadingHTTPServer(("127.0.0.1", int(port)), handler)
    server.handle_error = lambda *_: None
    server.serve_forever()


if __name__ == "__main__":
    note("pids", os.getpid())
    {
        "axera": lambda: Axera(context=False).run(),
        "axera-context": lambda: Axera(context=True).run(),
        "rockchip": rockchip,
        "genie": genie,
        "server": lambda: serve(Server),
        "flm": lambda: serve(Flm),
        "axllm": lambda: serve(Axllm),
        "hailo-ollama": lambda: serve(Hailo, os.environ["OLLAMA_HOST"].split(":")[1]),
    }[sys.argv[1]]()
