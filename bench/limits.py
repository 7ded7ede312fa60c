"""The engine's own speed, with no server, sampling or client."""

import json

from servers import Setup, run
from workloads import REPLY_TOKENS

# About as many as each of the streams' prompts has of its own.
PROMPT_TOKENS = 24


def limit_command(setup: Setup, streams: int) -> list[str]:
    common = ["-t", str(setup.threads), "-dev", "none"]
    if streams == 1:
        flags = f"-fa 1 -p 0 -n {REPLY_TOKENS} -r 1 -o json"
        return ["llama-bench", *common, *flags.split()]
    flags = f"-c 4096 -npp {PROMPT_TOKENS} -ntg {REPLY_TOKENS} -npl {streams} --output-format jsonl"
    return ["llama-batched-bench", *common, *flags.split()]


def engine_limit(setup: Setup, model: str, streams: int) -> float:
    """Tokens a second, over the same span as the servers' figure."""
    program, *flags = limit_command(setup, streams)
    out = run([setup.llama_programs / program, "-m", model, *flags], setup.llama_environment())
    if streams == 1:
        return float(json.loads(out)[0]["avg_ts"])
    result = json.loads(next(line for line in out.splitlines() if line.startswith("{")))
    return float(streams * REPLY_TOKENS / result["t"])
