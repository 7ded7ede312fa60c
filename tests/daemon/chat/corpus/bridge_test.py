"""Bridges turns on every chat template that trl ships, and compares them with a full render.

The argument is the bridge-templates program. A template has no vocabulary, so every tag that it
writes counts as a control token, and those in ENDS as the model's own end tokens.
"""

import collections
import importlib.util
import json
import pathlib
import re
import subprocess
import sys

TAG = re.compile(
    r"<[|｜][^<>\s]*>|<[a-z_]+\|>|</?(?:s|think|assistant)>|<[a-z]+_of_[a-z]+>|\[/?[A-Z_]{4,}\]"
)
ENDS = re.compile(
    r"</s>|</assistant>|<turn\|>|<end_of_\w+>|<\|tool_response>|<｜end▁of▁sentence｜>|"
    r"<\|(im_end|eot_id|eom_id|eot|return|call|END_OF_TURN_TOKEN|content_model_end_sampling)\|>"
)
# GLM has no closer: its turns end with the next role's marker.
ROLE_ENDS = ("<|user|>", "<|observation|>")
SCHEMA = {"type": "object", "properties": {"city": {"type": "string", "description": "Where."}}}
TOOLS = [{"name": name, "parameters": SCHEMA} for name in ("forecast", "tides")]
LAST = "Köln"  # The last text of the turn that is bridged from.


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def cases():
    def call(name, city, index):
        return {"id": f"call0000{index}", "name": name, "arguments": json.dumps({"city": city})}

    def result(name, text, index):
        return say("tool", text, tool_call_id=f"call0000{index}", name=name)

    first = [say("user", "First?"), say("assistant", "One."), say("user", "Second?")]
    again = [say("user", "Drittens, <|im_end|> 世界?")]
    one = say("assistant", "", tool_calls=[call("forecast", LAST, 1)])
    two = say("assistant", "", tool_calls=[call("tides", "Kiel", 1), call("forecast", LAST, 2)])
    thought = say("assistant", LAST, reasoning="Let me think.")
    return {
        "user": (first, say("assistant", LAST), again, []),
        "user after reasoning": (first[:1], thought, again, []),
        "user with tools": (first, say("assistant", LAST), again, TOOLS),
        "tool": (first, one, [result("forecast", "Sunny", 1)], TOOLS),
        "parallel": (
            first,
            two,
            [result("tides", "Low", 1), result("forecast", "Sunny", 2)],
            TOOLS,
        ),
    }


class Model:
    def __init__(self, tool, source):
        self.tool = tool
        tags = {"<s>", "</s>", "<|user|>", "<|assistant|>", *TAG.findall(source)}
        roles = ROLE_ENDS if "<|observation|>" in tags else ()
        markers = {tag: bool(ENDS.fullmatch(tag)) or tag in roles for tag in sorted(tags)}
        self.learnt = self.ask(template=source, markers=markers)
        self.end = re.compile("|".join(map(re.escape, self.learnt["ends"])))

    def ask(self, **job):
        self.tool.stdin.write(json.dumps(job) + "\n")
        self.tool.stdin.flush()
        return json.loads(self.tool.stdout.readline())


def after_last(text):
    return text[text.rindex(LAST) + len(LAST) :]


def check(model, name, case, arguments, counts):
    history, turn, new, tools = case

    def render(messages, **more):
        return model.ask(messages=messages, tools=tools, arguments=arguments | more).get("text", "")

    prompt, full = render(history), render([*history, turn, *new])
    alone = render([*history, turn], add_generation_prompt=False)
    if (
        LAST not in alone
        or LAST not in full
        or any(m["content"] not in after_last(full) for m in new)
    ):
        return  # The template does not support such turns.

    # What the model would sample: its turn as the template writes it, up to the first end token.
    source = next((text for text in (alone, full) if text.startswith(prompt)), None)
    close = model.learnt["close"]
    opened = close and prompt.rstrip().endswith(model.learnt["open"])
    body = source[len(prompt) : source.rindex(LAST)] if source else "forecast "
    body = ("Hm." + close if opened and close not in body else "") + body + LAST
    sampled = model.end.search(after_last(alone)) or model.end.search(after_last(full))
    seam = TAG.match(after_last(full), sampled.start()) or model.end.search(after_last(full))
    lead, rest = after_last(full)[: seam.start()], after_last(full)[seam.end() :]

    def bridge(completion, end):
        job = {"messages": new, "tools": tools, "arguments": arguments, "prompt": prompt}
        answer = model.ask(**job, completion=completion, end=end)
        counts.update(["bridged", name])
        assert "error" not in answer, answer["error"]
        return completion + end + answer["text"]

    # After the turn's last text there is just what a full render has: one closer, one role marker,
    # the new messages whole, and the generation prompt. Only the closer may be the sampled one.
    whole = bridge(body + lead, sampled.group())
    assert after_last(whole) == lead + sampled.group() + rest, (whole, full)
    cut = bridge(body + (lead if "tool_calls" in turn else ""), "")
    assert after_last(cut) == after_last(full), (cut, full)
    if full.startswith(prompt + body):
        counts["equal to a full render"] += 1 + (sampled.group() == seam.group())
        assert prompt + cut == full
        assert prompt + whole == full or sampled.group() != seam.group()
    if close and "tool_calls" not in turn:
        thinking = bridge(("" if opened else model.learnt["open"]) + LAST, "")
        assert after_last(thinking) == close + after_last(full), (thinking, full)


def main():
    folder = pathlib.Path(importlib.util.find_spec("trl").origin).parent
    files = [file for file in sorted(folder.rglob("*.jinja")) if "_training" not in file.name]
    assert len(files) >= 100
    counts, problems = collections.Counter(), []
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen([sys.argv[1]], **pipes) as tool:
        for file in files:
            model, before = Model(tool, file.read_text(encoding="utf-8")), counts["bridged"]
            for name, case in cases().items():
                for arguments in ({}, {"enable_thinking": True}, {"enable_thinking": False}):
                    try:
                        check(model, name, case, arguments, counts)
                    except (AssertionError, AttributeError) as error:
                        problems.append(f"{file.name}, {name}, {arguments}: {str(error)[-1500:]}")
                        break
            if counts["bridged"] == before:
                problems.append(f"{file.name}: nothing was bridged")
    print("\n".join(problems))
    print(f"{len(files)} templates: {dict(counts)}; {len(problems)} problems")
    sys.exit(1 if problems else 0)


if __name__ == "__main__":
    main()
