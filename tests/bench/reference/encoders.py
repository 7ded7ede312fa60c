"""Compares embeddings, reranking scores and decisions with those of `transformers` in float32.

The daemon must serve the four models below, under any type. The argument is its HTTP address.
"""

import json
import sys
import urllib.request

import torch
import transformers
from texts import QUERY, TEXTS

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
CLASSIFIER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"
BASE = sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:8080"

QUESTIONS = {
    "topic": {
        "type": "choice",
        "instructions": "What is this about?",
        "criteria": {"cities": "Places and their people", "films": None, "other": None},
    },
    "english": {"type": "noul", "instructions": "Is this in English?"},
    "joy": {"type": "score", "instructions": "How happy is it?", "criteria": ["sad", "so", "glad"]},
}
# The same, as docs/decisions.md says that a chat model is asked.
PROMPTS = {
    "topic": (
        (
            "What is this about?\nA. cities: Places and their people\nB. films\nC. other\n\n"
            "Answer with the letter only."
        ),
        "ABC",
    ),
    "english": ("Is this in English?\n\nAnswer with Yes or No only.", ["Yes", "No"]),
    "joy": ("How happy is it?\n0. sad\n1. so\n2. glad\n\nAnswer with the number only.", "012"),
}


def call(path, body=None):
    data = json.dumps(body).encode() if body else None
    with urllib.request.urlopen(BASE + path, data) as response:
        return json.load(response)


def load(repository, kind):
    names = [model["id"] for model in call("/v1/models")["data"]]
    name = next(name for name in names if name.startswith(repository.split("/")[1]))
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    return name, tokenizer, kind.from_pretrained(repository, dtype=torch.float32)


def embeddings():
    name, tokenizer, model = load(EMBEDDER, transformers.AutoModel)
    ours = call("/v1/embeddings", {"model": name, "input": TEXTS})["data"]
    cosines, same = [], 0
    for text, item in zip(TEXTS, ours, strict=True):
        inputs = tokenizer(text, return_tensors="pt")
        ids = call("/tokenize", {"model": name, "prompt": text})["tokens"]
        same += ids == inputs.input_ids[0].tolist()
        theirs = model(**inputs).last_hidden_state[0].mean(0)
        cosines.append(torch.cosine_similarity(theirs, torch.tensor(item["embedding"]), 0).item())
    print(f"{name}: the same ids on {same} of {len(TEXTS)}; least cosine {min(cosines):.5f}")


def reranking():
    name, tokenizer, model = load(RERANKER, transformers.AutoModelForSequenceClassification)
    ours = call("/v1/rerank", {"model": name, "query": QUERY, "documents": TEXTS})["results"]
    gaps = []
    for result in ours:
        theirs = model(**tokenizer([QUERY], [TEXTS[result["index"]]], return_tensors="pt")).logits
        gaps.append(abs(theirs.item() - result["relevance_score"]))
    print(f"{name}: best score {ours[0]['relevance_score']:.3f}; largest gap {max(gaps):.4f}")


def classifying():
    name, tokenizer, model = load(CLASSIFIER, transformers.AutoModelForSequenceClassification)
    questions = {"q": {"type": "choice", "criteria": {"negative": None, "positive": None}}}
    gaps = []
    for text in TEXTS:
        answer = call("/v1/systemone", {"model": name, "state": text, "questions": questions})
        theirs = model(**tokenizer(text, return_tensors="pt")).logits[0].softmax(0)
        gaps.append(abs(theirs[1].item() - answer["answers"]["q"]["probabilities"]["positive"]))
    print(f"{name}: largest gap in probability {max(gaps):.4f}")


def deciding():
    name, tokenizer, model = load(CHAT, transformers.AutoModelForCausalLM)
    gaps = []
    for text in filter(None, TEXTS):
        ours = call("/v1/systemone", {"model": name, "state": text, "questions": QUESTIONS})
        for key, (prompt, marks) in PROMPTS.items():
            messages = [{"role": "user", "content": f"{text}\n\n{prompt}"}]
            inputs = tokenizer.apply_chat_template(
                messages, add_generation_prompt=True, return_tensors="pt", return_dict=True
            )
            logits = model(**inputs).logits[0, -1, tokenizer.convert_tokens_to_ids(list(marks))]
            answer = ours["answers"][key]
            mine = [answer["noul"]] if key == "english" else answer["probabilities"].values()
            gaps.append(max(abs(a - b) for a, b in zip(mine, logits.softmax(0), strict=False)))
    print(f"{name}: gaps in probability: mean {sum(gaps) / len(gaps):.4f}, largest {max(gaps):.4f}")
    print(f"  usage of three questions on the last state: {ours['usage']}")


if __name__ == "__main__":
    with torch.no_grad():
        embeddings()
        reranking()
        classifying()
        deciding()
