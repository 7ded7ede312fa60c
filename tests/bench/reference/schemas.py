"""Samples replies under 20 schemas, and validates each one that finishes with `jsonschema`.

With --kill, the worker is killed in the middle of each reply, so the daemon must run on this
machine. docs/measurements.md has the commands.
"""

import argparse
import datetime
import enum
import json
import os
import signal
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Literal

import grpc
import jsonschema
from drover.v1 import admin_pb2, admin_pb2_grpc, generation_pb2, inference_pb2, inference_pb2_grpc
from pydantic import BaseModel, Field, HttpUrl, TypeAdapter

Short = Annotated[str, Field(min_length=2, max_length=12)]


class Colour(enum.Enum):
    RED = "red"
    GREEN = "grün"


class Person(BaseModel):
    name: Short
    age: int = Field(ge=0, le=120)
    nickname: Short | None = None


class Tree(BaseModel):
    value: int = Field(ge=0, lt=10)
    children: list["Tree"] = Field(default=[], max_length=2)


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = Field(ge=1, le=9)


class Dog(BaseModel):
    kind: Literal["dog"]
    colour: Colour


class Team(BaseModel):
    lead: Person
    pet: Cat | Dog = Field(discriminator="kind")


TYPES = [
    Person,
    Tree,
    Team,
    Colour,
    datetime.date,
    datetime.datetime,
    uuid.UUID,
    HttpUrl,
    tuple[int, bool, Short],
    dict[Colour, bool],
    Annotated[list[Short], Field(min_length=2, max_length=4)],
    Annotated[float, Field(gt=-1.5, lt=0.25)],
    Annotated[int, Field(ge=-273, le=-40)],
    Annotated[str, Field(pattern=r"^[A-Z]{3}-\d{2,4}$")],
    int | None,
]
# As zod writes them.
ZOD = [
    {"type": "string", "format": "email"},
    {"type": "string", "format": "ipv4"},
    {"type": ["number", "null"], "minimum": 0.5, "maximum": 99.75},
    {"type": "object", "propertyNames": {"type": "string"}, "additionalProperties": {"const": 1}},
    {
        "type": "object",
        "properties": {"n": {"type": "integer", "minimum": -(2**53) + 1, "maximum": 2**53 - 1}},
        "required": ["n"],
        "additionalProperties": False,
    },
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", default="127.0.0.1:50051")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--kill", action="store_true")
    args = parser.parse_args()
    channel = grpc.insecure_channel(args.server)
    admin = admin_pb2_grpc.AdminServiceStub(channel)
    inference = inference_pb2_grpc.InferenceServiceStub(channel)

    def kill():
        worker = admin.ListWorkers(admin_pb2.ListWorkersRequest()).workers[0]
        admin.EnableWorker(admin_pb2.EnableWorkerRequest(device=worker.device))
        if worker.running_requests:
            os.kill(worker.pid, signal.SIGKILL)

    def sample(job):
        schema, seed = job
        request = inference_pb2.StreamChatRequest(
            messages=[generation_pb2.Message(role="user", content="Give an example, as JSON.")],
            sampling=generation_pb2.Sampling(seed=seed, max_tokens=120),
            response_format=generation_pb2.ResponseFormat(json_schema=json.dumps(schema)),
        )
        text = ""
        for index, part in enumerate(inference.StreamChat(request)):
            text += part.content
            if args.kill and index == 1:
                kill()
        finished = part.finish.reason == generation_pb2.FINISH_REASON_STOP
        if finished:
            jsonschema.validate(json.loads(text), schema, format_checker=jsonschema.FormatChecker())
        return finished, part.finish.resumes > 0

    schemas = [TypeAdapter(kind).json_schema() for kind in TYPES] + ZOD
    jobs = [(schema, seed) for schema in schemas for seed in range(args.seeds)]
    with ThreadPoolExecutor(1 if args.kill else 4) as pool:
        finished, resumed = map(sum, zip(*pool.map(sample, jobs), strict=True))
    print(f"{len(jobs)} replies: {finished} finished, and all of those valid; {resumed} resumed")
    sys.exit(0 if finished else 1)


if __name__ == "__main__":
    main()
