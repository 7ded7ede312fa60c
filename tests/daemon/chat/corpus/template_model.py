"""Chat templates as models, through the template-model program.

A template has no vocabulary, so every tag that it writes counts as a control token, and those in
ENDS as the model's own end tokens.
"""

import importlib.util
import json
import pathlib
import re
import subprocess

TAG = re.compile(
    r"<[|｜][^<>\s]*>|<[a-z_]+\|>|</?(?:s|think|assistant)>|<[a-z]+_of_[a-z]+>|\[/?[A-Z_]{4,}\]|"
    r"<seed:[be]os>"
)
ENDS = re.compile(
    r"</s>|</assistant>|<turn\|>|<end_of_\w+>|<\|tool_response>|<｜end▁of▁sentence｜>|"
    r"<\|(im_end|eot_id|eom_id|eot|return|call|END_OF_TURN_TOKEN|content_model_end_sampling)\|>|"
    r"<seed:eos>|<\|(end_of_text|assistant_end)\|>"
)
# GLM has no closer: its turns end with the next role's marker.
ROLE_ENDS = ("<|user|>", "<|observation|>")


def trl_templates():
    folder = pathlib.Path(importlib.util.find_spec("trl").origin).parent
    return sorted(folder.rglob("*.jinja"))


def start(program):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    return subprocess.Popen([program], **pipes)


def say(role, content, **more):
    return {"role": role, "content": content, **more}


class Model:
    def __init__(self, tool, source):
        self.tool = tool
        tags = {"<s>", "</s>", "<|user|>", "<|assistant|>", *TAG.findall(source)}
        roles = ROLE_ENDS if "<|observation|>" in tags else ()
        markers = {tag: bool(ENDS.fullmatch(tag)) or tag in roles for tag in sorted(tags)}
        learnt = self.ask(template=source, markers=markers)
        self.format = learnt["format"]
        self.end = re.compile("|".join(map(re.escape, learnt["ends"])))

    def ask(self, **job):
        self.tool.stdin.write(json.dumps(job) + "\n")
        self.tool.stdin.flush()
        return json.loads(self.tool.stdout.readline())
