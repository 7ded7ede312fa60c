"""Answers each chat template with its own turns, and sends it the histories that agents send.

The arguments are the template-model program, and optionally a folder of templates to use instead of
those that trl ships. A reply is cut from the template's rendering of a turn, with no help from the
format that Drover derives. The program checks it against the grammar, and parses it whole and in
pieces.
"""

import collections
import json
import os
import pathlib
import sys

from template_model import TAG, Model, say, start, trl_templates

PROPERTIES = {
    "city": {"type": "string", "description": "Where."},
    "days": {"type": "integer", "description": "How long."},
    "zip": {"type": "string", "description": "Digits."},
    "exact": {"type": "boolean", "description": "Whether."},
    "tags": {"type": "array", "description": "Some.", "items": {"type": "string"}},
    "area": {"type": "object", "description": "More.", "properties": {"x": {"type": "number"}}},
}
TOOLS = [
    {"name": name, "parameters": {"type": "object", "properties": PROPERTIES, "required": required}}
    for name, required in (("forecast", ["city"]), ("forecast_now", []))
]
# In another order than the schema's.
ARGUMENTS = {
    "zip": "042",
    "tags": ["a", "b c"],
    "city": "Köln, <b>東京</b>\n{x}",
    "area": {"x": -1.5},
    "exact": False,
    "days": 3,
}
ASKED = [say("user", "Weather?")]
# By the start of a template's name, where its format of calls must come from.
SOURCES = {
    "template": "deepseekv3 deepseekv4 gemma4 glm gptoss inkling laguna lfm2_2_5 llama3_1. llama3_2"
    " mistral_large mistral_medium muse nemotron olmo3_instruct qwen2_5. qwen3",
    "generic": "cohere gemma3 llama3. phi smollm2",
}


def calls_of(*calls):
    return [
        {"id": f"call0000{i}", "name": name, "arguments": json.dumps(arguments)}
        for i, (name, arguments) in enumerate(calls)
    ]


class Checks:
    def __init__(self, model, arguments, counts):
        self.model, self.counts = model, counts
        self.job = {"tools": TOOLS, "arguments": arguments}

    def render(self, messages, **more):
        answer = self.model.ask(messages=messages, **self.job | more)
        assert "error" not in answer, answer["error"]
        return answer["text"]

    def own_reply(self, turn):
        """What the model would write for this turn, up to its first end token."""
        prompt = self.render(ASKED)
        last = self.job["arguments"] | {"add_generation_prompt": False}
        whole = self.render([*ASKED, turn], arguments=last)
        size = len(os.path.commonprefix([prompt, whole]))
        tags = list(TAG.finditer(prompt))
        size = min([size] + [tag.start() for tag in tags if tag.start() < size < tag.end()])
        while size < len(prompt) and prompt[size - 1].isalnum():
            size -= 1
        reply = whole[size:]
        # Where a past turn is not written as the prompt ends, skip what the prompt has already.
        if size < len(prompt) and tags and tags[-1].end() > size:
            reply = reply.lstrip().removeprefix(tags[-1].group())
        end = self.model.end.search(reply)
        return reply[: end.start()] if end else reply

    def parse(self, reply, **more):
        answer = self.model.ask(messages=ASKED, reply=reply, **self.job | more)
        del answer["text"]
        assert answer["allowed"], f"the grammar forbids {reply!r} with {more}"
        assert "calls" in answer, (reply, answer)
        return answer

    def reasons(self):
        """Whether the prompt lets the model reason."""
        close = self.model.format.get("reasoning_close")
        is_header = close == self.model.format.get("next_part")
        return close and (is_header or not self.render(ASKED).rstrip().endswith(close))

    def calls(self):
        first, second = ("forecast", ARGUMENTS), ("forecast_now", {})
        cases = [[first], [second]]
        if self.model.format.get("call_separator"):
            cases.append([first, second])
        for calls in cases:
            turn = say("assistant", "", tool_calls=calls_of(*calls))
            reply = self.own_reply(turn | ({"reasoning": "Hm."} if self.reasons() else {}))
            for mode in ({}, {"required": True}, {"unconstrained": True}):
                answer = self.parse(reply, **mode)
                got = [(name, json.loads(text)) for name, text in answer["calls"]]
                assert (got, answer["content"]) == (calls, ""), (reply, answer)
                assert answer["reasoning"] == ("Hm." if "Hm." in reply else ""), (reply, answer)
            back = self.own_reply(say("assistant", "", tool_calls=calls_of(*got)))
            assert back == self.own_reply(turn), (back, reply)
            self.counts["parallel calls" if len(calls) > 1 else "single calls"] += 1
        valid = self.own_reply(
            say("assistant", "", tool_calls=calls_of(("forecast", {"city": "A"})))
        )
        bad = self.own_reply(say("assistant", "", tool_calls=calls_of(("forecast", {"town": 5}))))
        for reply, required in ((bad, False), (valid.replace("forecast", "other"), True)):
            answer = self.model.ask(messages=ASKED, reply=reply, required=required, **self.job)
            assert not answer["allowed"], f"the grammar allows {reply!r}"

    def answers(self):
        for content, more in (
            ("forecast is 3 < 4.", {}),
            ('{"a": "<tool_call>forecast >>> </response>"}', {"schema": {"type": "object"}}),
        ):
            turn = say("assistant", content, **({"reasoning": "Hm."} if self.reasons() else {}))
            reply = self.own_reply(turn).rstrip()
            opener = self.model.format.get("reasoning_open")
            if opener and self.render(ASKED).rstrip().endswith(opener) and "Hm." not in reply:
                close = self.model.format["reasoning_close"]
                reply = "Hm." + close + reply.split(close)[-1]
            answer = self.parse(reply.lstrip() if more else reply, **more)
            expected = ("Hm." if "Hm." in reply else "", content)
            assert (answer["reasoning"], answer["content"].strip()) == expected, (reply, answer)
            self.counts["answers"] += 1

    def histories(self):
        def called(*arguments, content="", **more):
            calls = [
                {"id": f"toolu_01-A{i}", "name": "forecast", "arguments": text}
                for i, text in enumerate(arguments)
            ]
            return say("assistant", content, tool_calls=calls, **more)

        def result(index, text):
            return say("tool", text, tool_call_id=f"toolu_01-A{index}")

        one, two = '{"city": "Keep1"}', '{"city": "Keep2"}'
        user, again = say("user", "Keep0"), say("user", "Keep9")
        for history in (
            [user, called('{"city": "Keep1'), result(0, "Keep3")],
            [user, called("Keep1"), result(0, "Keep3"), again],
            [user, called(one, two), result(1, "Keep4"), result(0, "Keep3"), again],
            [user, called(one, content="Text", reasoning="Hm."), result(0, "Keep3")],
            [user, called(one), again],
            [user, say("assistant", ""), again],
            [user, say("assistant", "", reasoning="Cut"), again],
            [say("system", "Keep0"), say("assistant", "Keep1"), again],
            [say("system", "Keep0"), say("user", "Keep5"), called(one), result(0, "Keep3")],
            [say("system", "Keep0"), called(one), result(0, "Keep3")],
            [user, say("assistant", "<|channel|>final<|message|>Keep1"), again],
            [user, result(7, "Keep3"), again],
        ):
            text, sent = self.render(history), json.dumps(history)
            lost = [i for i in range(10) if f"Keep{i}" in sent and f"Keep{i}" not in text]
            assert not lost, f"loses {lost} of {sent}: {text[-700:]!r}"
            self.counts["histories"] += 1
        continued = self.render([user, say("assistant", "Once upon ")], continues=True)
        assert continued.endswith("Once upon "), continued


def main():
    files = sorted(pathlib.Path(sys.argv[2]).glob("*.jinja")) if sys.argv[2:] else trl_templates()
    assert len(files) >= (1 if sys.argv[2:] else 200)
    counts, problems = collections.Counter(), []
    with start(sys.argv[1]) as tool:
        for file in files:
            model = Model(tool, file.read_text(encoding="utf-8"))
            counts[model.format["source"]] += 1
            for source, starts in SOURCES.items():
                if file.name.startswith(tuple(starts.split())) and model.format["source"] != source:
                    problems.append(f"{file.name}: the format is {model.format}")
            for check in (Checks.calls, Checks.answers, Checks.histories):
                try:
                    for arguments in ({}, {"enable_thinking": True}):
                        check(Checks(model, arguments, counts))
                except AssertionError as error:
                    problems.append(f"{file.name}, {check.__name__}: {str(error)[:1200]}")
    print("\n".join(problems))
    print(f"{len(files)} templates: {dict(counts)}; {len(problems)} problems")
    sys.exit(1 if problems else 0)


if __name__ == "__main__":
    main()
