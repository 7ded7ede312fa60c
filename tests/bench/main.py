"""Runs Drover, llama-server and Ollama in turn, and prints medians, spread and ratios."""

import argparse
import os
import signal
import sys
import tempfile
from pathlib import Path

import images
import overhead
import report
from client import BenchError
from race import race
from servers import Setup, drover, run
from workloads import WORKLOADS

PARTS = [work.name for work in WORKLOADS] + ["idle", "kill", "growth", "images"]


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def read_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    add = parser.add_argument
    add("--model", required=True, help="a GGUF file, or hf:OWNER/REPO[:QUANT]")
    add("--turns", type=positive, default=9, help="of each workload on each server (9)")
    add("--threads", type=positive, default=len(os.sched_getaffinity(0)), help="(all CPUs)")
    add("--llama-dir", type=Path, help="the peer: a build of llama.cpp for this CPU")
    add("--kernels", default="auto", help="Drover's device setting, such as avx2 (auto)")
    add("--only", nargs="+", choices=PARTS, default=PARTS, metavar="PART", help=", ".join(PARTS))
    add("--no-ollama", action="store_true", help="leave Ollama out")
    add("--chart", type=Path, help="write an SVG of the ratios")
    for name in ("--build", "--llama-programs", "--ollama"):
        add(name, type=Path, help=argparse.SUPPRESS)
    flags = parser.parse_args()
    if flags.llama_dir and not (flags.llama_dir / "llama-server").exists():
        parser.error(f"{flags.llama_dir} has no llama-server")
    return flags


def gguf_of(setup: Setup, model: str) -> str:
    if not model.startswith("hf:"):
        return str(Path(model).resolve())
    print(f"Getting {model}", file=sys.stderr)
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
    with drover(setup, model, data / "drover") as server:
        return run([setup.programs / "drover", "pull", model, "--server", server.grpc]).strip()


def measure(flags: argparse.Namespace, scratch: Path) -> None:
    llama_dir = flags.llama_dir.resolve() if flags.llama_dir else None
    ollama = None if flags.no_ollama else flags.ollama
    programs = llama_dir or flags.llama_programs
    setup = Setup(
        flags.build / "bin", programs, llama_dir, ollama, flags.threads, flags.kernels, scratch
    )
    model = gguf_of(setup, flags.model)
    scripted = str(scratch / "scripted.gguf")
    run([flags.build / "tests/write-babbler", scripted])
    with drover(setup, scripted) as server:
        worker = overhead.worker_of(setup, server)
    device = f"{worker['description']}, kernels {worker['kernels']}"
    print(f"{Path(model).name} on {device}; {flags.turns} turns.\n", flush=True)
    if not llama_dir:
        print("This llama-server is not built for this CPU. For a fair peer, use --llama-dir.\n")

    chosen = [work for work in WORKLOADS if work.name in flags.only]
    rows = race(setup, model, [work for work in chosen if not work.scripted], flags.turns)
    rows += race(setup, scripted, [work for work in chosen if work.scripted], flags.turns)
    if rows:
        print("Median ± half the range: the median of how many times better Drover was.\n")
        print(report.table(rows), report.settings(rows), sep="\n", flush=True)
    if rows and flags.chart:
        flags.chart.write_text(report.chart(rows, "How many times faster Drover is than"))
    if "idle" in flags.only:
        print(overhead.idle(setup, model), flush=True)
    if "kill" in flags.only:
        print(overhead.kill(setup, model, flags.turns), flush=True)
    if "growth" in flags.only:
        print(overhead.growth(setup, scripted), flush=True)
    if "images" in flags.only and images.projector_of(model).exists():
        print(images.first_token(setup, model, flags.turns), flush=True)
    elif flags.only == ["images"]:
        raise BenchError(f"{model} has no mmproj.gguf beside it")


def main() -> None:
    flags = read_flags()
    # The servers run in their own sessions and miss these signals, so exit through the clean-up.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda got, _: sys.exit(128 + got))
    try:
        with tempfile.TemporaryDirectory(prefix="drover-bench-") as scratch:
            measure(flags, Path(scratch))
    except (BenchError, OSError) as error:
        sys.exit(f"bench: {error}")


if __name__ == "__main__":
    main()
