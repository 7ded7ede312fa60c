"""Ollama's client, against a daemon that clients_test.cc starts."""

import math
import typing
import unittest

import ollama
import pydantic

HI = [{"role": "user", "content": "hi"}]


def get(city: str, days: int | str | None = None) -> str:
    """Gives the weather in a city."""
    return f"Sun in {city}"


class Forecast(pydantic.BaseModel):
    sky: typing.Literal["clear", "grey"]


class Ollama(unittest.TestCase):
    def test_a_streamed_tool_loop(self):
        parts = [part.message for part in ollama.chat("agent", HI, tools=[get], stream=True)]
        self.assertEqual("".join(part.thinking or "" for part in parts), "Hm.")
        calls = [call for part in parts for call in part.tool_calls or []]
        results = [
            {"role": "tool", "tool_name": "get", "content": get(**call.function.arguments)}
            for call in calls
        ]
        history = [*HI, {"role": "assistant", "tool_calls": calls}, *results]
        *parts, last = ollama.chat("agent:latest", history, tools=[get], stream=True)
        self.assertEqual("".join(part.message.content for part in parts), "Sunny twice")
        self.assertEqual(
            (last.model, last.done, last.done_reason, last.eval_count),
            ("agent:latest", True, "stop", 3),
        )

    def test_format_and_think(self):
        reply = ollama.generate(
            "caller", "hi", format=Forecast.model_json_schema(), think=False, options={"seed": 1}
        )
        self.assertIsNone(reply.thinking)
        self.assertIn(Forecast.model_validate_json(reply.response).sky, ["clear", "grey"])

    def test_embeddings(self):
        reply = ollama.embed("embedder", ["word", "word " * 99])
        self.assertEqual(reply.prompt_eval_count, 3 + 32)
        self.assertLess(
            math.dist(reply.embeddings[0], ollama.embeddings("embedder", "word").embedding), 1e-3
        )
        self.assertEqual(len(ollama.embed("embedder", "word", dimensions=4).embeddings[0]), 4)
        self.assertEqual(list(ollama.embed("embedder", []).embeddings), [])
        self.assertRaises(
            ollama.ResponseError, ollama.embed, "embedder", "word " * 99, truncate=False
        )

    def test_models(self):
        listed = {model.model: model for model in ollama.list().models}
        self.assertEqual(listed["embedder:latest"].details.family, "bert")
        self.assertEqual(
            set(listed) - {model.model for model in ollama.ps().models}, {"down:latest"}
        )
        self.assertEqual(ollama.show("caller").capabilities, ["completion", "tools", "thinking"])
        self.assertEqual(ollama.show("embedder").modelinfo["bert.embedding_length"], 32)

    def test_typed_errors_also_for_streams(self):
        for stream in (False, True):
            for model, options, status in (
                ("llama3", {}, 404),
                ("babbler", {"mirostat": 1}, 400),
                ("down", {}, 503),
            ):
                with self.assertRaises(ollama.ResponseError) as caught:
                    list(ollama.chat(model, HI, options=options, stream=stream))
                self.assertEqual(caught.exception.status_code, status)
                self.assertRegex(caught.exception.error, "^[a-z]")

    def test_a_failure_in_mid_stream_is_raised(self):
        schema = {"const": "ab", "not": {"type": "string"}}
        parts = ollama.chat("caller", HI, format=schema, options={"seed": 1}, stream=True)
        self.assertEqual(next(parts).message.thinking, "Hm.")
        self.assertRaisesRegex(ollama.ResponseError, "does not fit its schema", list, parts)


if __name__ == "__main__":
    unittest.main()
