"""Compares imported models with `tokenizers`, and with `transformers` in float32.

Each source is a folder or a repository. The daemon must serve it under its last path component,
with or without a type. An encoder without pooling of its own needs `pooling = "mean"`.
"""

import argparse
import json
import pathlib
import urllib.request
from typing import Any

import huggingface_hub
import tokenizers
import torch
import transformers
from texts import AWKWARD_TEXTS, QUERY, TEXTS, random_texts

ALL_TEXTS = TEXTS + AWKWARD_TEXTS


class Served:
    def __init__(self, url: str, source: str) -> None:
        self.url = url
        with urllib.request.urlopen(url + "/v1/models") as response:
            names = [model["id"] for model in json.load(response)["data"]]
        self.name = next(n for n in names if n.split(":")[0] == pathlib.Path(source).name)

    def post(self, path: str, **body: Any) -> Any:
        data = json.dumps(body | {"model": self.name}).encode()
        with urllib.request.urlopen(self.url + path, data) as response:
            return json.load(response)


def plain_tokenizer(folder: pathlib.Path) -> Any:
    """The model's tokenizer, changed so that text which spells a special token stays text."""
    settings = json.loads((folder / "tokenizer.json").read_text())
    settings |= {"truncation": None, "padding": None}
    if isinstance(vocab := settings["model"]["vocab"], list):
        # Unigram would still find the special tokens among its pieces.
        special = [token for token in settings["added_tokens"] if token["special"]]
        for token in special:
            token["content"] = vocab[token["id"]][0] = f"\U0010fffd{token['id']}"
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(settings))
    tokenizer.encode_special_tokens = True
    return tokenizer


def compare_ids(served: Served, tokenizer: Any) -> str:
    texts = ALL_TEXTS + random_texts(2000)
    same = 0
    for text in texts:
        ours = served.post("/tokenize", prompt=text, parse_special=False)["tokens"]
        if ours == tokenizer.encode(text).ids:
            same += 1
        else:
            print(f"  other ids for {text!a}")
    return f"the same ids on {same} of {len(texts)} texts"


def compare_generator(served: Served, tokenizer: Any, folder: pathlib.Path) -> str:
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    ids = torch.tensor(tokenizer.encode(" ".join(ALL_TEXTS)).ids[:690])
    reply = served.post("/v1/completions", prompt=ids.tolist(), max_tokens=0, echo=True, logprobs=0)
    ours = torch.tensor(reply["choices"][0]["logprobs"]["token_logprobs"][1:])
    theirs = model(ids[None]).logits[0, :-1].log_softmax(-1).gather(1, ids[1:, None])[:, 0]
    chat = transformers.TokenizersBackend.from_pretrained(folder)
    same = 0
    for text in TEXTS:
        messages = [{"role": role, "content": text} for role in ("user", "assistant", "user")]
        prompt = chat.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
        same += served.post("/tokenize", messages=messages)["tokens"] == prompt
    return (
        f"on {same} of {len(TEXTS)} conversations; "
        f"largest gap in logprob {(ours - theirs).abs().max():.4f}"
    )


def compare_embedder(served: Served, tokenizer: Any, folder: pathlib.Path) -> str:
    model = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32)
    path = folder / "1_Pooling/config.json"
    pooling = json.loads(path.read_text()) if path.exists() else {}
    cosines = []
    ours = served.post("/v1/embeddings", input=ALL_TEXTS, truncate_prompt_tokens=512)["data"]
    tokenizer.enable_truncation(512)
    for text, item in zip(ALL_TEXTS, ours, strict=True):
        states = model(torch.tensor([tokenizer.encode(text).ids])).last_hidden_state[0]
        theirs = states.mean(0)
        if pooling.get("pooling_mode_cls_token"):
            theirs = states[0]
        elif pooling.get("pooling_mode_lasttoken"):
            theirs = states[-1]
        cosines.append(torch.cosine_similarity(theirs, torch.tensor(item["embedding"]), 0).item())
    return f"least cosine {min(cosines):.5f}"


def compare_reranker(served: Served, tokenizer: Any, folder: pathlib.Path) -> str:
    kind = transformers.AutoModelForSequenceClassification
    model = kind.from_pretrained(folder, dtype=torch.float32)
    ours = served.post("/v1/rerank", query=QUERY, documents=ALL_TEXTS, truncate=True)["results"]
    tokenizer.enable_truncation(512)
    gaps = []
    for result in ours:
        pair = tokenizer.encode(QUERY, ALL_TEXTS[result["index"]])
        types = torch.tensor([pair.type_ids])
        theirs = model(torch.tensor([pair.ids]), token_type_ids=types).logits.item()
        gaps.append(abs(theirs - result["relevance_score"]))
    scores = f"{ours[-1]['relevance_score']:.2f} to {ours[0]['relevance_score']:.2f}"
    return f"largest gap {max(gaps):.4f} in scores from {scores}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", default="http://127.0.0.1:8080")
    parser.add_argument("sources", nargs="+")
    args = parser.parse_args()
    for source in args.sources:
        folder = pathlib.Path(source)
        if not folder.is_dir():
            patterns = ["*.json", "*.jinja", "model*.safetensors"]
            folder = pathlib.Path(
                huggingface_hub.snapshot_download(source, allow_patterns=patterns)
            )
        name = json.loads((folder / "config.json").read_text())["architectures"][0]
        compare = compare_embedder
        if name.endswith("ForSequenceClassification"):
            compare = compare_reranker
        elif name.endswith("ForCausalLM") and not (folder / "1_Pooling").exists():
            compare = compare_generator
        served = Served(args.url, source)
        tokenizer = plain_tokenizer(folder)
        ids = compare_ids(served, tokenizer)
        print(f"{served.name}: {ids}; {compare(served, tokenizer, folder)}", flush=True)


if __name__ == "__main__":
    with torch.no_grad():
        main()
