"""Holds a conversation in token ids, and marks those that the model sampled."""

import json
import os
import urllib.request
from typing import Any

BASE_URL = os.environ.get("OPENAI_BASE_URL", "http://127.0.0.1:8080/v1")

turn: dict[str, list[int]] | None = None
mask: list[int] = []
for question in ["What is the capital of France?", "And of Italy?"]:
    messages = [{"role": "user", "content": question}]  # Only the new messages.
    body = {"messages": messages, "previous": turn, "return_token_ids": True, "max_tokens": 30}
    with urllib.request.urlopen(f"{BASE_URL}/chat/completions", json.dumps(body).encode()) as http:
        reply: Any = json.load(http)
    choice = reply["choices"][0]
    turn = {"prompt_token_ids": reply["prompt_token_ids"], "token_ids": choice["token_ids"]}
    mask += [0] * (len(turn["prompt_token_ids"]) - len(mask)) + [1] * len(turn["token_ids"])
    print(choice["message"]["content"])
print(f"{sum(mask)} of {len(mask)} tokens were sampled")
