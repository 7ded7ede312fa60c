"""Compares a served Idefics3 model with `transformers` in float32, on the pictures of pictures.py.

Run it with PYTHONPATH=tests/bench, against a daemon that serves only that model, at F16.
"""

import argparse
import base64
import io
import json
import urllib.request
import zlib
from typing import Any

import torch
import transformers
from PIL import Image

from pictures import PICTURES, Picture

MAX_TOKENS = 40


def post(url: str, body: dict[str, Any]) -> Any:
    with urllib.request.urlopen(url, json.dumps(body).encode()) as response:
        return json.load(response)


def compare(url: str, processor: Any, model: Any, picture: Picture) -> str:
    file, text = picture.file(), {"type": "text", "text": picture.question}
    image = {"url": "data:image/*;base64," + base64.b64encode(file).decode()}
    messages = [{"role": "user", "content": [{"type": "image_url", "image_url": image}, text]}]
    settings = {"temperature": 0, "max_tokens": MAX_TOKENS, "logprobs": True}
    served = post(
        url + "/v1/chat/completions", {"messages": messages, "return_token_ids": True} | settings
    )
    choice = served["choices"][0]

    prompt = processor.apply_chat_template(
        [{"role": "user", "content": [{"type": "image"}, text]}], add_generation_prompt=True
    )
    pixels = Image.open(io.BytesIO(file)).convert("RGB")
    inputs = processor(text=prompt, images=[pixels], return_tensors="pt")
    prompt_ids = inputs["input_ids"][0].tolist()
    output = model.generate(
        **inputs,
        do_sample=False,
        max_new_tokens=MAX_TOKENS,
        output_logits=True,
        return_dict_in_generate=True,
    )
    ids = output.sequences[0, len(prompt_ids) :].tolist()

    verdict, error = "the same answer", 0.0
    for at, (ours, theirs) in enumerate(zip(choice["token_ids"], ids, strict=False)):
        logprobs = output.logits[at][0].log_softmax(-1)
        error = max(
            error, abs(choice["logprobs"]["content"][at]["logprob"] - logprobs[ours].item())
        )
        if ours != theirs:
            verdict = (
                f"differs at token {at}, by {logprobs[theirs] - logprobs[ours]:.4f} in logprob"
            )
            break
    checksum = zlib.crc32(",".join(map(str, prompt_ids)).encode())
    same = "the same" if served["prompt_token_ids"] == prompt_ids else "OTHER"
    return (
        f"{same} {len(prompt_ids)} prompt ids (CRC-32 {checksum}); {verdict}; "
        f"logprobs within {error:.4f}; {processor.decode(ids)!r}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="the repository or folder")
    parser.add_argument("--url", default="http://127.0.0.1:8080")
    flags = parser.parse_args()
    processor = transformers.AutoProcessor.from_pretrained(flags.source)
    model = transformers.AutoModelForImageTextToText.from_pretrained(
        flags.source, dtype=torch.float32
    )
    for name, picture in PICTURES.items():
        print(f"{name}: {compare(flags.url, processor, model, picture)}", flush=True)


if __name__ == "__main__":
    main()
