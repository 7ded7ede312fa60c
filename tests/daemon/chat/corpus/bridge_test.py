"""Bridges turns on every chat template that trl ships, and compares them with a full render.

The argument is the template-model program.
"""

import collections
import json
import sys

from template_model import TAG, Model, say, start, trl_templates

SCHEMA = {"type": "object", "properties": {"city": {"type": "string", "description": "Where."}}}
TOOLS = [{"name": name, "parameters": SCHEMA} for name in ("forecast", "tides")]
LAST = "Köln"  # The last text of the turn that is bridged from.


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
    close = model.format.get("reasoning_close", "")
    opener = model.format.get("reasoning_open", "").replace("{header}", "")
    opened = close and prompt.rstrip().endswith(opener)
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
        thinking = bridge(("" if opened else opener) + LAST, "")
        assert after_last(thinking) == close + after_last(full), (thinking, full)


def main():
    files = [file for file in trl_templates() if "_training" not in file.name]
    assert len(files) >= 100
    counts, problems = collections.Counter(), []
    with start(sys.argv[1]) as tool:
        for file in files:
            model, before = Model(tool, file.read_text(encoding="utf-8")), counts["bridged"]
            for name, case in cases().items():
                for arguments in ({}, {"enable_thinking": True}, {"enable_thinking": False}):
                    try:
                        check(model, name, case, arguments, counts)
                    except (AssertionError, AttributeError) as error:
                        # DeepSeek's older templates open their list of results only once.
                        if file.name.startswith("deepseek") and "each earlier turn" in str(error):
                            break
                        problems.append(f"{file.name}, {name}, {arguments}: {str(error)[-1500:]}")
                        break
            if counts["bridged"] == before:
                problems.append(f"{file.name}: nothing was bridged")
    print("\n".join(problems))
    print(f"{len(files)} templates: {dict(counts)}; {len(problems)} problems")
    sys.exit(1 if problems else 0)


if __name__ == "__main__":
    main()
