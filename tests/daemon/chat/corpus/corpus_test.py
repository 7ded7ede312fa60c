"""Renders every chat template that trl ships, with Jinja2 and with Drover, and compares the bytes.

Where Jinja2 fails, Drover must fail too. The argument is the render-templates program.
"""

import datetime
import json
import re
import subprocess
import sys

import jinja2
import jinja2.ext
import jinja2.sandbox
from template_model import trl_templates


class Generation(jinja2.ext.Extension):
    tags = frozenset({"generation"})

    def parse(self, parser):
        next(parser.stream)
        body = parser.parse_statements(["name:endgeneration"], drop_needle=True)
        return jinja2.nodes.CallBlock(self.call_method("_body"), [], [], body)

    def _body(self, caller):
        return caller()


def reference():
    def raise_exception(message):
        raise jinja2.TemplateError(message)

    def tojson(value, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
        options = {"indent": indent, "separators": separators, "sort_keys": sort_keys}
        return json.dumps(value, ensure_ascii=ensure_ascii, **options)

    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[Generation, jinja2.ext.loopcontrols]
    )
    now = datetime.datetime.fromtimestamp(1_000_000_000, datetime.UTC).astimezone()
    environment.filters["tojson"] = tojson
    environment.globals.update(raise_exception=raise_exception, strftime_now=now.strftime)
    return environment


def cases():
    def say(role, content, **more):
        return {"role": role, "content": content, **more}

    def call(index, arguments):
        function = {"name": "forecast", "arguments": arguments}
        return {"id": f"call0000{index}", "type": "function", "function": function}

    def result(index, content):
        return say("tool", content, tool_call_id=f"call0000{index}", name="forecast")

    properties = {
        "city": {"type": "string", "description": 'Où? <b>"quoted"</b>', "enum": ["Köln", "東京"]},
        "days": {"type": ["integer", "null"], "description": "How many.", "default": 1.5},
        "tags": {"type": "array", "description": "Tags.", "items": {"type": "string"}},
        "opts": {
            "type": "object",
            "description": "More.",
            "properties": {"a": {"type": "boolean"}},
        },
    }
    parameters = {"type": "object", "properties": properties, "required": ["city"]}
    function = {"name": "forecast", "description": "Weather.\nDaily.", "parameters": parameters}
    tools = [{"type": "function", "function": function}]
    arguments = {
        "city": 'Köln\'s "é" <&>\n',
        "days": 2,
        "tags": ["a", 0.5],
        "opts": {"a": True, "b": None},
    }
    system, user = say("system", "Be brief. "), say("user", " Grüße, 世界 🎉\n\ttab\u00a0")
    answer, again = say("assistant", "\nHello!\n"), say("user", "And now?")
    one_call = say("assistant", "", tool_calls=[call(1, arguments)])
    two_calls = say(
        "assistant",
        "Looking.",
        reasoning_content="Both.",
        tool_calls=[call(1, arguments), call(2, {})],
    )
    text_call = say("assistant", None, tool_calls=[call(1, json.dumps(arguments))])
    parts = [{"type": "text", "text": "Päris?"}, {"type": "text", "text": " Now."}]
    conversations = [
        ([user], None),
        ([system, user], None),
        ([system, user, answer, again], None),
        ([user, answer, again, answer], None),
        ([say("developer", "Dev."), user, user, answer, system, again], None),
        ([user, say("assistant", "Yes.", reasoning_content="\nHm.\n", thinking="Hm.")], None),
        ([user, say("assistant", "<think>\nHm.\n</think>\n\nYes."), again], None),
        ([say("user", parts), say("assistant", parts), say("user", parts)], None),
        ([system, user], tools),
        ([user, one_call, result(1, '{"sun": true}')], tools),
        ([system, user, two_calls, result(1, "20 °C"), result(2, "rain"), answer, again], tools),
        ([user, text_call, result(1, "ok")], tools),
    ]
    tokens = {"bos_token": "<s>", "eos_token": "</s>", "documents": None}
    return [
        {"messages": messages, "tools": offered, **tokens, **options}
        for messages, offered in conversations
        for options in (
            {"add_generation_prompt": True},
            {"add_generation_prompt": False, "enable_thinking": True},
            {"add_generation_prompt": True, "enable_thinking": False},
        )
    ]


def main():
    files = trl_templates()
    assert len(files) >= 200
    sources = [file.read_text(encoding="utf-8") for file in files]
    jobs = "".join(json.dumps({"template": source, "cases": cases()}) + "\n" for source in sources)
    run = subprocess.run([sys.argv[1]], input=jobs.encode(), stdout=subprocess.PIPE, check=True)

    environment, problems, rendered, refused = reference(), [], 0, 0
    for file, source, line in zip(files, sources, run.stdout.splitlines(), strict=True):
        ours, template = json.loads(line), environment.from_string(source)
        for index, (variables, result) in enumerate(zip(cases(), ours["results"], strict=True)):
            try:
                expected = template.render(**variables)
            except (jinja2.TemplateError, TypeError, AttributeError) as error:
                refused += 1
                if "error" not in result:
                    problems.append(f"{file.name} {index}: only Jinja2 fails: {error}")
                continue
            rendered += 1
            if result.get("text") != expected:
                problems.append(f"{file.name} {index}: {result!r} is not {expected!r}")
        if len(set(re.findall(r"Text[1-7]", ours["awkward"]))) != 7:
            problems.append(f"{file.name}: loses a message: {ours['awkward']!r}")

    print("\n".join(problems))
    print(
        f"{len(files)} templates: {rendered} renders, {refused} refusals, {len(problems)} problems"
    )
    sys.exit(1 if problems else 0)


if __name__ == "__main__":
    main()
