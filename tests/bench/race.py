"""Runs each workload on the servers in turn."""

import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial

from client import chat
from limits import engine_limit, limit_command
from servers import Server, Setup, drover, llama_server, ollama
from workloads import Workload, request

DROVER, PEER, BEST, OLLAMA = "Drover", "llama-server", "Tuned llama.cpp", "Ollama"
# An OpenMP thread spins for up to 200 ms after its last work.
SETTLE = 0.25


@dataclass
class Row:
    workload: Workload
    figures: dict[str, list[float]] = field(default_factory=dict)  # One for each turn.
    settings: dict[str, str] = field(default_factory=dict)

    def ratios(self, other: str) -> list[float]:
        """How many times better Drover was in each turn."""
        pairs = zip(self.figures[DROVER], self.figures[other], strict=True)
        return [b / a if self.workload.less_is_better else a / b for a, b in pairs]


def start_all(stack: ExitStack, setup: Setup, model: str) -> dict[str, Server]:
    servers = {
        DROVER: stack.enter_context(drover(setup, model)),
        PEER: stack.enter_context(llama_server(setup, model)),
    }
    if setup.ollama:
        servers[OLLAMA] = stack.enter_context(ollama(setup, model))
    return servers


def run_row(
    setup: Setup, model: str, servers: dict[str, Server], work: Workload, turns: int
) -> Row:
    row = Row(work)
    entrants: dict[str, Callable[[int], float]] = {}
    for name, server in servers.items():
        chat(server.port, [request("Count to ten.", 8, 0)])
        entrants[name] = partial(work.measure, server.port)
        row.settings[name] = server.settings
    if work.limit_streams:
        entrants[BEST] = lambda _: engine_limit(setup, model, work)
        row.settings[BEST] = " ".join(limit_command(setup, work))
    order = list(entrants)
    for turn in range(turns):
        for name in order:
            time.sleep(SETTLE)
            row.figures.setdefault(name, []).append(entrants[name](turn))
        said = ", ".join(f"{name} {figures[-1]:.4g}" for name, figures in row.figures.items())
        print(f"{work.title}, turn {turn + 1}: {said}", file=sys.stderr)
        order = order[1:] + order[:1]
    return row


def race(setup: Setup, model: str, workloads: list[Workload], turns: int) -> list[Row]:
    """The servers stay up from row to row, with whatever their caches then hold."""
    rows = []
    with ExitStack() as stack:
        servers = start_all(stack, setup, model) if workloads else {}
        for work in workloads:
            with ExitStack() as own:
                entered = dict(servers)
                if work.retuning:
                    entered[BEST] = own.enter_context(llama_server(setup, model, work.retuning))
                rows.append(run_row(setup, model, entered, work, turns))
    return rows
