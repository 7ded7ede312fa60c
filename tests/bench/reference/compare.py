"""Compares a running daemon's prompt ids and greedy tokens with a reference.

The reference is `transformers` in float32, or with --llama-server, that server on the same file.
docs/measurements.md has the commands.
"""

import argparse
import json
import sys
import urllib.request

import grpc
from drover.v1 import generation_pb2, inference_pb2, inference_pb2_grpc
from transformers import AutoModelForCausalLM, AutoTokenizer

REPO = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOKENS = 32
NEAR_TIE = 0.05
QUESTIONS = [
    "What is the capital of France?",
    "Explain gravity to a child.",
    "Write a Python function that reverses a string.",
    "What is 1234 + 5678?",
    "Où est né Mozart ? 東京 🎹",
    "  Leading spaces,\n\n\nblank lines,\tand a tab.  ",
    "List three fruits as JSON.",
    "Write a haiku about the sea.",
    "Summarize: " + "The quick brown fox jumps over the lazy dog. " * 40,
]
CONVERSATIONS = [[("user", question)] for question in QUESTIONS] + [
    [
        ("system", "You are a pirate."),
        ("user", "My name is Ada."),
        ("assistant", "Ahoy, Ada!"),
        ("user", "What is my name, and where do we sail?"),
    ]
]


def transformers_reference():
    import torch

    model = AutoModelForCausalLM.from_pretrained(REPO, dtype=torch.float32)

    def generate(prompt):
        out = model.generate(torch.tensor([prompt]), max_new_tokens=TOKENS, do_sample=False)
        return out[0][len(prompt) :].tolist()

    return generate


def llama_server_reference(url):
    def generate(prompt):
        body = {"prompt": prompt, "n_predict": TOKENS, "temperature": 0, "return_tokens": True}
        with urllib.request.urlopen(url + "/completion", json.dumps(body).encode()) as response:
            return json.load(response)["tokens"]

    return generate


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", default="127.0.0.1:50051")
    parser.add_argument("--llama-server", metavar="URL")
    args = parser.parse_args()
    stub = inference_pb2_grpc.InferenceServiceStub(grpc.insecure_channel(args.server))
    tokenizer = AutoTokenizer.from_pretrained(REPO)
    url = args.llama_server
    reference = llama_server_reference(url) if url else transformers_reference()
    sampling = generation_pb2.Sampling(temperature=0, max_tokens=TOKENS, top_logprobs=5)

    passed = True
    for index, turns in enumerate(CONVERSATIONS):
        messages = [{"role": role, "content": content} for role, content in turns]
        prompt = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_dict=False
        )
        ids = list(stub.Tokenize(inference_pb2.TokenizeRequest(messages=messages)).ids)
        ours = stub.Chat(inference_pb2.ChatRequest(messages=messages, sampling=sampling)).logprobs
        verdict = f"the same {len(ours)} tokens"
        for position, (token, theirs) in enumerate(zip(ours, reference(prompt), strict=False)):
            if token.id != theirs:
                gap = token.logprob - {t.id: t.logprob for t in token.top}.get(theirs, -99)
                verdict = f"parts at token {position}, by {gap:.4f} in log probability"
                passed = passed and gap < NEAR_TIE
                break
        passed = passed and ids == prompt
        print(f"{index}: prompt ids {'equal' if ids == prompt else 'DIFFER'}; {verdict}")
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
