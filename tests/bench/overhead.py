"""What Drover itself costs: when idle, at a kill, and as the load grows."""

import json
import os
import signal
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from statistics import median

from client import BenchError, Capture, Json, Reply, chat
from report import markdown
from servers import Server, Setup, drover, run
from workloads import request, rules, stories

IDLE_SECONDS = 20
LONG_RULES = 175


def cpu_seconds(pid: int) -> float:
    # The id that clock_getcpuclockid(3) gives.
    return time.clock_gettime((~pid << 3) | 2)


def megabytes(pid: int, key: str) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split(f"{key}:")[1].split()[0]) * 1024 / 1e6


def worker_of(setup: Setup, server: Server) -> Json:
    status = run([setup.programs / "drover", "status", "--json", "--server", server.grpc])
    return dict(json.loads(status)["workers"][0])


def idle(setup: Setup, model: str) -> str:
    with drover(setup, model) as server:
        chat(server.port, stories(8, 0, 16))
        pids = {"Daemon": server.pid, "Worker": worker_of(setup, server)["pid"]}
        time.sleep(2)
        before = {name: cpu_seconds(pid) for name, pid in pids.items()}
        time.sleep(IDLE_SECONDS)
        rows = [
            [
                name,
                f"{(cpu_seconds(pid) - before[name]) / IDLE_SECONDS:.3%}",
                f"{megabytes(pid, 'VmRSS'):.0f}",
            ]
            for name, pid in pids.items()
        ]
    return markdown([["Idle", "Share of a core", "Resident MB"], *rows])


def kill_after(events: int, pid: int) -> Callable[[Capture], None]:
    """Kills the process once, when that many events of a stream have arrived."""
    alive = [pid]

    def on_read(capture: Capture) -> None:
        if alive and capture.raw.count(b"data: ") >= events:
            os.kill(alive.pop(), signal.SIGKILL)

    return on_read


def kill(setup: Setup, model: str, turns: int) -> str:
    """The pause after a SIGKILL in mid-reply, with a short context and with a long one."""
    rows = []
    for system in ("You are helpful.", rules(LONG_RULES, 1)):
        with drover(setup, model) as server:

            def ask(
                turn: int,
                on_read: Callable[[Capture], None] | None = None,
                system: str = system,
                port: int = server.port,
            ) -> Reply:
                asked: Json = stories(1, turn, 96)[0] | {"ignore_eos": True}
                asked["messages"][0]["content"] = system
                return chat(port, [asked], on_read)[0]

            cold = ask(turns)
            calm, pauses = ask(turns + 1), []
            for turn in range(turns):
                # Reset the backoff, so that each kill counts as the first.
                run([setup.programs / "drover", "enable", "cpu0", "--server", server.grpc])
                # The kills are spread over the reply, and so over the time between checkpoints.
                events = len(calm.times) * (turns + 4 * turn) // (6 * turns)
                killed = ask(turn, kill_after(events, worker_of(setup, server)["pid"]))
                if not killed.resumes:
                    raise BenchError("a kill did not interrupt its reply")
                pauses.append(max(b - a for a, b in pairwise(killed.times)) * 1000)
                if ask(turn).text != killed.text:
                    raise BenchError("a kill changed a reply")
        prefill = (cold.times[0] - cold.sent) * 1000
        figures = (cold.prompt_tokens, prefill, median(pauses), max(pauses))
        rows.append([f"{figure:.0f}" for figure in figures])
    return markdown([["Prompt tokens", "Prefill, ms", "Median pause, ms", "Longest, ms"], *rows])


def growth(setup: Setup, scripted: str) -> str:
    """The daemon's own CPU time and memory, when one side of the work is ten times as large."""

    def long_prompts(size: int) -> list[Json]:
        return [request("x" * size, 10, seed) for seed in range(8)]

    def clients(size: int) -> list[Json]:
        return [request("Go", 100, seed) for seed in range(size)]

    def stops(size: int) -> list[Json]:
        # Each stop string keeps matching partially, but never completely.
        strings = [f" ant bee cow dog {index}" for index in range(size)]
        return [request("Go", 100, seed) | {"stop": strings} for seed in range(8)]

    def cost(requests: list[Json]) -> tuple[float, float]:
        with drover(setup, scripted) as server:
            chat(server.port, clients(1))
            memory = megabytes(server.pid, "VmHWM")
            times = []
            for _ in range(9):
                before = cpu_seconds(server.pid)
                chat(server.port, requests)
                times.append(cpu_seconds(server.pid) - before)
            return median(times) * 1000, megabytes(server.pid, "VmHWM") - memory

    rows = [["Grows", "From, to", "Daemon's CPU, ms", "Its peak memory grows by, MB"]]
    for title, make, size in [
        ("Tokens in each of 8 prompts", long_prompts, 400),
        ("Clients", clients, 24),
        ("Stop strings in each of 8 requests", stops, 25),
    ]:
        usual, large = cost(make(size)), cost(make(10 * size))
        cells = [f"{a:.1f}, {b:.1f}" for a, b in zip(usual, large, strict=True)]
        rows.append([title, f"{size}, {10 * size}", *cells])
    return markdown(rows)
