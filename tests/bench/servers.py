"""Starts the servers, each on loopback, with the same model, threads, slots and sampling."""

import json
import os
import shlex
import signal
import socket
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from client import BenchError

SLOTS = 8
CONTEXT = 4096
SAMPLING = {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05, "repeat_penalty": 1.0}
START_LIMIT = 600
HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Setup:
    programs: Path  # Drover's.
    llama_programs: Path
    llama_dir: Path | None  # Libraries for those programs, in place of their own.
    ollama: Path | None
    threads: int
    kernels: str
    scratch: Path

    def llama_environment(self) -> dict[str, str]:
        return HUGE_PAGES | ({"LD_LIBRARY_PATH": str(self.llama_dir)} if self.llama_dir else {})


@dataclass
class Server:
    port: int
    pid: int
    settings: str
    grpc: str = ""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def run(command: list[str | Path], environment: dict[str, str] | None = None) -> str:
    done = subprocess.run(
        command,
        env=os.environ | (environment or {}),
        capture_output=True,
        text=True,
        timeout=3600,
        check=False,
    )
    if done.returncode != 0:
        raise BenchError(f"{command[0]} ended with {done.returncode}: {done.stderr[-1000:]}")
    return done.stdout


@contextmanager
def started(
    setup: Setup, command: list[str | Path], environment: dict[str, str], port: int, health: str
) -> Iterator[int]:
    """Runs a server until the block ends, and gives its pid once `health` answers."""
    log = setup.scratch / f"{port}.log"
    with log.open("w") as out:
        process = subprocess.Popen(
            command, env=os.environ | environment, stdout=out, stderr=out, start_new_session=True
        )
    try:
        deadline = time.monotonic() + START_LIMIT
        while True:
            try:
                LOOPBACK.open(f"http://127.0.0.1:{port}{health}", timeout=10).close()
                break
            except OSError:
                if process.poll() is not None or time.monotonic() > deadline:
                    said = log.read_text(errors="replace")[-1000:]
                    raise BenchError(f"{command[0]} did not start: {said}") from None
                time.sleep(0.05)
        yield process.pid
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def drover(setup: Setup, model: str, store: Path | None = None) -> Iterator[Server]:
    """By default with an empty store, so that no installed runtime replaces the one to measure."""
    port, grpc = free_port(), f"127.0.0.1:{free_port()}"
    config = setup.scratch / f"{port}.toml"
    config.write_text(
        f'grpc = "{grpc}"\nhttp = "127.0.0.1:{port}"\n'
        f"store = {json.dumps(str(store or setup.scratch / 'store'))}\n"
        f'[[device]]\nname = "cpu0"\nthreads = {setup.threads}\nkernels = "{setup.kernels}"\n'
        f'[[model]]\nname = "model"\nsource = {json.dumps(model)}\n'
        f"slots = {SLOTS}\ncontext = {CONTEXT}\n"
    )
    with started(setup, [setup.programs / "droverd", "--config", config], {}, port, "/health") as p:
        yield Server(
            port, p, f"threads = {setup.threads}, slots = {SLOTS}, context = {CONTEXT}", grpc
        )


@contextmanager
def llama_server(setup: Setup, model: str, retuning: str = "") -> Iterator[Server]:
    port = free_port()
    slots = 1 if "-np 1" in retuning else SLOTS
    flags = f"-t {setup.threads} -dev none --no-mmap -c {slots * CONTEXT} "
    flags += retuning if slots == 1 else f"-np {SLOTS} {retuning}"
    command: list[str | Path] = [setup.llama_programs / "llama-server", "-m", model]
    command += ["--host", "127.0.0.1", "--port", str(port), *shlex.split(flags)]
    with started(setup, command, setup.llama_environment(), port, "/health") as pid:
        yield Server(port, pid, flags.strip())


@contextmanager
def ollama(setup: Setup, model: str) -> Iterator[Server]:
    assert setup.ollama is not None
    port = free_port()
    home = setup.scratch / f"ollama-{port}"
    home.mkdir()
    named = {"OLLAMA_NUM_PARALLEL": str(SLOTS), "OLLAMA_KEEP_ALIVE": "-1"}
    environment = named | {
        "HOME": str(home),
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "OLLAMA_MODELS": str(home / "models"),
        "OLLAMA_NO_CLOUD": "1",
    }
    parameters = {"num_thread": setup.threads, "num_ctx": CONTEXT, "num_gpu": 0}
    lines = [f"PARAMETER {key} {value}\n" for key, value in (parameters | SAMPLING).items()]
    (home / "Modelfile").write_text(f"FROM {model}\n" + "".join(lines))
    with started(setup, [setup.ollama, "serve"], environment, port, "/api/version") as pid:
        run([setup.ollama, "create", "model", "-f", home / "Modelfile"], environment)
        settings = [f"{key}={value}" for key, value in (named | parameters).items()]
        yield Server(port, pid, " ".join(settings))
