"""The HTTP client that every server is measured through.

While replies arrive it only stores bytes and times, and parses them afterwards, so that it takes
little of the CPU that the server needs.
"""

import bisect
import json
import selectors
import socket
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]
SILENCE_LIMIT = 300


class BenchError(Exception):
    """A server or a program did not do what a measurement needs."""


@dataclass
class Reply:
    sent: float
    text: str = ""
    tokens: int = 0
    prompt_tokens: int = 0
    resumes: int = 0  # Only Drover reports these.
    times: list[float] = field(default_factory=list)  # The arrival time of each part with text.


@dataclass
class Capture:
    sent: float
    raw: bytearray = field(default_factory=bytearray)
    ends: list[int] = field(default_factory=list)  # The offset in `raw` after each read.
    times: list[float] = field(default_factory=list)

    def events(self) -> Iterator[tuple[float, Json]]:
        """Each server-sent event, with the time at which its last byte came."""
        at = self.raw.find(b"\r\n\r\n") + 4
        if not self.raw.startswith(b"HTTP/1.1 200"):
            raise BenchError(f"the server answered {self.raw[:600].decode(errors='replace')!r}")
        pending = b""
        while at < len(self.raw):
            start = self.raw.index(b"\r\n", at) + 2
            end = start + int(self.raw[at : start - 2], 16)
            *lines, pending = (pending + self.raw[start:end]).split(b"\n")
            for line in lines:
                if line.startswith(b"data: {"):
                    yield self.times[bisect.bisect_left(self.ends, end)], json.loads(line[6:])
            at = end + 2

    def reply(self) -> Reply:
        reply = Reply(self.sent)
        for when, event in self.events():
            if "error" in event:
                raise BenchError(f"the stream failed: {event['error']}")
            if usage := event.get("usage"):
                reply.tokens = usage["completion_tokens"]
                reply.prompt_tokens = usage["prompt_tokens"]
            for choice in event["choices"]:
                reply.resumes += choice.get("drover", {}).get("resumes", 0)
                delta = choice["delta"]
                if (
                    text := delta.get("content")
                    or delta.get("reasoning_content")
                    or delta.get("reasoning")
                ):
                    reply.text += text
                    reply.times.append(when)
        if not reply.times or not reply.tokens:
            raise BenchError("a reply had no text, or no usage")
        return reply


def chat(
    port: int, requests: list[Json], on_read: Callable[[Capture], None] | None = None
) -> list[Reply]:
    """Sends the chat requests together, each on a connection of its own, and streams the replies."""
    captures = []
    with selectors.DefaultSelector() as selector:
        for request in requests:
            options = {"model": "model", "stream": True, "stream_options": {"include_usage": True}}
            body = json.dumps(request | options).encode()
            head = (
                "POST /v1/chat/completions HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n"
                f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
            )
            connection = socket.create_connection(("127.0.0.1", port), SILENCE_LIMIT)
            captures.append(Capture(time.perf_counter()))
            connection.sendall(head.encode() + body)
            connection.setblocking(True)
            selector.register(connection, selectors.EVENT_READ, (connection, captures[-1]))
        while selector.get_map():
            ready = selector.select(SILENCE_LIMIT)
            if not ready:
                raise BenchError(f"the server was silent for {SILENCE_LIMIT} s")
            for key, _ in ready:
                connection, capture = key.data
                data = connection.recv(1 << 16)
                capture.raw += data
                capture.ends.append(len(capture.raw))
                capture.times.append(time.perf_counter())
                if on_read:
                    on_read(capture)
                if not data:
                    selector.unregister(connection)
                    connection.close()
    return [capture.reply() for capture in captures]
