"""Compares a running daemon's logprobs of a prompt with those of `transformers` in float32."""

import argparse
import json
import pathlib
import urllib.request

import torch
from transformers import AutoModelForCausalLM

REPO = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = (pathlib.Path(__file__).parents[3] / "LICENSE").read_text()[:5000]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", default="http://127.0.0.1:8080")
    parser.add_argument("--model", default="", help=f"the daemon's name for {REPO}")
    args = parser.parse_args()
    body = {"model": args.model, "prompt": TEXT, "max_tokens": 0, "echo": True, "logprobs": 0}
    data = json.dumps(body | {"return_token_ids": True}).encode()
    with urllib.request.urlopen(args.url + "/v1/completions", data) as response:
        choice = json.load(response)["choices"][0]
    ours = torch.tensor(choice["logprobs"]["token_logprobs"][1:])
    ids = torch.tensor(choice["prompt_token_ids"])

    model = AutoModelForCausalLM.from_pretrained(REPO, dtype=torch.float32)
    with torch.no_grad():
        theirs = model(ids[None]).logits[0, :-1].log_softmax(-1).gather(1, ids[1:, None])[:, 0]
    gaps = (ours - theirs).abs()
    print(f"{len(ids)} tokens; mean difference {gaps.mean():.4f}, largest {gaps.max():.4f}")
    print(f"perplexity {(-ours.mean()).exp():.3f} against {(-theirs.mean()).exp():.3f}")


if __name__ == "__main__":
    main()
