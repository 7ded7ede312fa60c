"""The time to the first token with an image, on Drover and on llama-server."""

import base64
from pathlib import Path
from statistics import median

import report
from client import Json, chat
from pictures import PICTURES
from servers import Setup, drover, llama_server

# For each row: its title, the picture, and whether the model has just seen that picture.
CASES = [
    ("A new 640×480 PNG", "circle", False),
    ("A new 12-megapixel JPEG", "tree", False),
    ("That JPEG again, with a question before it", "tree", True),
]


def projector_of(model: str) -> Path:
    return Path(model).with_name("mmproj.gguf")


def request(name: str, mark: int, text_first: bool) -> Json:
    picture = PICTURES[name]
    data = base64.b64encode(picture.file(mark)).decode()
    url = f"data:image/{picture.kind.lower()};base64,{data}"
    image = {"type": "image_url", "image_url": {"url": url}}
    text = {"type": "text", "text": f"Question {mark}. {picture.question}"}
    content = [text, image] if text_first else [image, text]
    return {"messages": [{"role": "user", "content": content}], "max_tokens": 2, "temperature": 0}


def first_token(setup: Setup, model: str, turns: int) -> str:
    lines = [["Seconds to the first token", "Drover", "llama-server"]]
    flags = f"-np 1 --mmproj {projector_of(model)} --no-mmproj-offload"
    with drover(setup, model) as ours, llama_server(setup, model, flags) as peer:
        times: dict[tuple[str, int], list[float]] = {}
        for turn in range(turns):
            for title, name, seen in CASES:
                asked = request(name, turn + 1, text_first=seen)
                for server in (ours, peer)[:: -1 if turn % 2 else 1]:
                    reply = chat(server.port, [asked])[0]
                    times.setdefault((title, server.port), []).append(reply.times[0] - reply.sent)
    for title, _, _ in CASES:
        own, other = times[title, ours.port], times[title, peer.port]
        ratio = median(theirs / mine for mine, theirs in zip(own, other, strict=True))
        lines.append([title, report.summary(own), f"{report.summary(other)}: **{ratio:.2f}×**"])
    return report.markdown(lines)
