"""What the servers are asked. Each turn has new prompts, and every server gets the same ones."""

import json
import random
import statistics
from collections.abc import Callable
from dataclasses import dataclass

from client import BenchError, Json, Reply, chat
from servers import SAMPLING

REPLY_TOKENS = 128
SCRIPTED_TOKENS = 500
NO_THINKING: Json = {"chat_template_kwargs": {"enable_thinking": False}}
PLACES = [
    "harbour",
    "orchard",
    "mine",
    "glacier",
    "library",
    "bakery",
    "airfield",
    "monastery",
    "desert",
    "island",
]
TRADES = [
    "pilot",
    "baker",
    "nurse",
    "miner",
    "weaver",
    "sailor",
    "teacher",
    "farmer",
    "painter",
    "ranger",
]
NAMES = ["Ada", "Ben", "Cleo", "Dev", "Eli", "Fay", "Gus", "Hana", "Ivo", "June"]
TEXTS = [
    (
        "The ferry leaves the north pier at seven, and crosses the sound in forty minutes. In winter "
        "the captain waits for the fog to lift, so the baker on the island has learnt to keep two days "
        "of flour in his loft. Passengers with bicycles board first, through the gate beside the "
        "ticket office. Dogs must stay on the lower deck. When the wind is from the west, the boat "
        "takes the longer way behind the lighthouse, and nobody on board minds the delay, because "
        "seals often lie on the rocks there. Tickets are valid for one month."
    ),
    (
        "Before you start the pump, check that the blue valve is open and that the tank holds at least "
        "twenty litres. Press the green button for three seconds, until the lamp stops blinking. If "
        "the pressure does not rise within a minute, switch the motor off and clean the filter under "
        "running water. Never use soap on the membrane. Once a year, replace both rubber seals, and "
        "write the date on the label inside the lid. Store the unit in a dry room, away from frost, "
        "and keep this page with it for the next owner."
    ),
    (
        "Our garden club meets on the first Tuesday of each month, in the hall behind the old station. "
        "This spring we will plant forty apple trees along the canal, and we need people who can dig, "
        "carry water, or make tea for those who do. Please bring gloves and strong boots. Children are "
        "welcome if an adult comes with them. The council has lent us a van for the weekend, but we "
        "still lack a driver. Anyone who can help should leave a note at the post office before the "
        "end of March, with a name and an address."
    ),
]
FIELDS: Json = {
    "customer_first_name": {"type": "string", "maxLength": 24},
    "customer_occupation_title": {"type": "string", "maxLength": 24},
    "customer_age_in_years": {"type": "integer", "minimum": 0, "maximum": 120},
    "preferred_contact_method": {"enum": ["email", "telephone", "letter"]},
    "has_active_subscription": {"type": "boolean"},
}


def request(user: str, max_tokens: int, seed: int, system: str = "You are helpful.") -> Json:
    messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
    return {"messages": messages, "max_tokens": max_tokens, "seed": seed} | SAMPLING | NO_THINKING


def stories(count: int, turn: int, max_tokens: int = REPLY_TOKENS) -> list[Json]:
    draw = random.Random(turn * 1000 + count)
    return [
        request(
            f"Write a long story about {draw.choice(NAMES)}, a {draw.choice(TRADES)} who travels "
            f"to a {draw.choice(PLACES)}. Write at least ten paragraphs.",
            max_tokens,
            draw.randrange(1 << 30),
        )
        for _ in range(count)
    ]


def rules(count: int, seed: int) -> str:
    """A system prompt of about 17 tokens a rule, which differs from its first word on."""
    draw = random.Random(seed)
    return f"{draw.randrange(10**6)}: you run a travel office. " + " ".join(
        f"Send each {draw.choice(TRADES)} who asks about the {draw.choice(PLACES)} to "
        f"{draw.choice(NAMES)}, at desk {draw.randrange(10)}."
        for _ in range(count)
    )


def writing_speed(reply: Reply) -> float:
    if len(reply.times) < 2:
        raise BenchError(f"a reply was too short to time: {reply.text!r}")
    return (reply.tokens - 1) / (reply.times[-1] - reply.times[0])


def span(replies: list[Reply]) -> float:
    return max(reply.times[-1] for reply in replies) - min(reply.sent for reply in replies)


def one_stream(port: int, turn: int) -> float:
    return writing_speed(chat(port, stories(1, turn))[0])


def prefill(port: int, turn: int) -> float:
    reply = chat(port, [request("Who can help me?", 4, turn, rules(35, 2000 + turn))])[0]
    return reply.prompt_tokens / (reply.times[0] - reply.sent)


def deep_stream(port: int, turn: int) -> float:
    # Every turn has the same system prompt, so only the first waits for it.
    asked = stories(1, turn)[0]
    asked["messages"][0]["content"] = " ".join(TEXTS * 6)
    return writing_speed(chat(port, [asked])[0])


def streams(count: int) -> Callable[[int, int], float]:
    def measure(port: int, turn: int) -> float:
        replies = chat(port, stories(count, turn))
        return sum(reply.tokens for reply in replies) / span(replies)

    return measure


def shared_prompt(port: int, turn: int) -> float:
    system = rules(32, turn)
    asked = [f"{trade.title()} here. Who can help me?" for trade in TRADES[:8]]
    replies = chat(port, [request(user, 16, turn, system) for user in asked])
    return statistics.mean(reply.times[0] - reply.sent for reply in replies)


def own_prompts(port: int, turn: int) -> float:
    systems = [rules(32, 1000 + turn * 8 + user) for user in range(8)]
    asked = "Write a long story about this office."
    return span(chat(port, [request(asked, 32, turn, system) for system in systems]))


def repeats_prompt(port: int, turn: int) -> float:
    text = TEXTS[turn % len(TEXTS)]
    user = f"Repeat the following text exactly.\n\n{text}"
    reply = chat(port, [request(user, 100, turn) | {"temperature": 0}])[0]
    return writing_speed(reply)


def schema(port: int, turn: int) -> float:
    draw = random.Random(turn)
    shape = {
        "type": "object",
        "properties": FIELDS,
        "required": list(FIELDS),
        "additionalProperties": False,
    }
    form = {"type": "json_schema", "json_schema": {"name": "customer", "schema": shape}}
    replies = []
    for _ in range(3):
        user = (
            f"{draw.choice(NAMES)} is a {draw.choice(TRADES)}, aged {draw.randrange(20, 70)}, "
            "and likes email. Answer in JSON."
        )
        asked = request(user, 200, turn) | {"temperature": 0, "response_format": form}
        replies += chat(port, [asked])
        if list(json.loads(replies[-1].text)) != list(FIELDS):
            raise BenchError(f"a reply does not fit the schema: {replies[-1].text!r}")
    return len(replies) / sum(span([reply]) for reply in replies)


def scripted(port: int, turn: int) -> float:
    rounds = [
        chat(port, [request("Go", SCRIPTED_TOKENS, turn * 100 + i * 4 + j) for j in range(4)])
        for i in range(4)
    ]
    return sum(reply.tokens for replies in rounds for reply in replies) / sum(map(span, rounds))


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    unit: str
    measure: Callable[[int, int], float]
    retuning: str = ""  # Flags that make llama-server better at it.
    limit_streams: int = 0  # Streams for the engine's own benchmark, if it has a comparable test.
    scripted: bool = False

    @property
    def less_is_better(self) -> bool:
        return self.unit == "s"


NGRAM = "--spec-type ngram-simple --spec-ngram-simple-size-n 3 --spec-ngram-simple-size-m 16"
WORKLOADS = [
    Workload("prefill", "Prefill of 600 tokens", "tokens/s", prefill),
    Workload("one", "One sampled stream", "tokens/s", one_stream, limit_streams=1),
    Workload("deep", "One stream after 2,000 tokens", "tokens/s", deep_stream),
    Workload("four", "4 streams", "tokens/s", streams(4), limit_streams=4),
    Workload("eight", "8 streams", "tokens/s", streams(8), limit_streams=8),
    Workload("shared", "8 users, one new system prompt", "s", shared_prompt, "-np 1"),
    Workload("own", "8 users, each with a long prompt", "s", own_prompts),
    Workload("repeat", "A reply that repeats its prompt", "tokens/s", repeats_prompt, NGRAM),
    Workload("schema", "A five-field JSON schema", "objects/s", schema, "-kvu"),
    Workload(
        "scripted",
        "4 streams of a scripted model",
        "tokens/s",
        scripted,
        limit_streams=4,
        scripted=True,
    ),
]
