"""The engine's own speed, with no server, sampling or client."""

import json

from client import BenchError
from servers import Setup, run
from workloads import REPLY_TOKENS, SCRIPTED_TOKENS, Workload

# Roughly the tokens in each stream's prompt: in total, and excluding the shared prefix.
WHOLE_PROMPT_TOKENS = 40
PROMPT_TOKENS = 24


def limit_command(setup: Setup, work: Workload) -> list[str]:
    streams, tokens = work.limit_streams, SCRIPTED_TOKENS if work.scripted else REPLY_TOKENS
    common = ["-t", str(setup.threads), "-dev", "none"]
    if streams == 1:
        flags = f"-mmp 0 -fa 1 -p 0 -d {WHOLE_PROMPT_TOKENS} -n {tokens} -r 1 -o json"
        return ["llama-bench", *common, *flags.split()]
    flags = (
        f"--no-mmap -c 4096 -npp {PROMPT_TOKENS} -ntg {tokens} -npl {streams} --output-format jsonl"
    )
    return ["llama-batched-bench", *common, *flags.split()]


def engine_limit(setup: Setup, model: str, work: Workload) -> float:
    """Tokens a second, over the same span as the servers' figure."""
    program, *flags = limit_command(setup, work)
    environment = setup.llama_environment()
    # llama-batched-bench often ends before its logger has printed a quick result.
    for _ in range(20):
        out = run([setup.llama_programs / program, "-m", model, *flags], environment)
        if work.limit_streams == 1:
            return float(json.loads(out)[0]["avg_ts"])
        if out.strip():
            result = json.loads(out)
            return float(result["pl"] * result["tg"] / result["t"])
    raise BenchError(f"{program} printed no result")
