"""Anthropic's client, against a daemon that clients_test.cc starts."""

import typing
import unittest

import anthropic
import pydantic

HI = [{"role": "user", "content": "hi"}]
GET = {"name": "get", "input_schema": {"type": "object"}}
# The mock models follow their script only if they may think. Under a schema, they sample at random.
THINK = {"type": "adaptive"}
SEED = {"seed": 1}


class Forecast(pydantic.BaseModel):
    sky: typing.Literal["clear", "grey"]


class Messages(unittest.TestCase):
    def setUp(self):
        self.client = self.enterContext(anthropic.Anthropic())

    def test_a_streamed_tool_loop(self):
        asked = {
            "model": "agent",
            "max_tokens": 2000,
            "tools": [GET],
            "thinking": {"type": "enabled", "budget_tokens": 1024},
        }
        with self.client.messages.stream(**asked, messages=HI) as stream:
            first = stream.get_final_message()
        self.assertEqual(
            [block.type for block in first.content], ["thinking", "text", "tool_use", "tool_use"]
        )
        self.assertEqual((first.content[0].thinking, first.stop_reason), ("Hm.", "tool_use"))
        results = [
            {
                "type": "tool_result",
                "tool_use_id": call.id,
                "content": "Sun in " + call.input["city"],
            }
            for call in first.content[2:]
        ]
        history = [
            *HI,
            {"role": "assistant", "content": first.content},
            {"role": "user", "content": results},
        ]
        with self.client.messages.stream(**asked, messages=history) as stream:
            self.assertEqual("".join(stream.text_stream), "Sunny twice")
            self.assertEqual(stream.get_final_message().stop_reason, "end_turn")

    def test_the_beta_tool_runner(self):
        @anthropic.beta_tool
        def get(city: str) -> str:
            """Gives the weather in a city."""
            return f"Sun in {city}"

        runner = self.client.beta.messages.tool_runner(
            model="agent",
            max_tokens=99,
            tools=[get],
            messages=HI,
            stream=True,
            max_iterations=3,
            thinking=THINK,
        )
        self.assertEqual(runner.until_done().content[0].text, "Sunny twice")

    def test_parse(self):
        reply = self.client.messages.parse(
            model="caller", max_tokens=999, messages=HI, output_format=Forecast, extra_body=SEED
        )
        self.assertIsInstance(reply.parsed_output, Forecast)

    def test_every_event_fits_the_clients_types(self):
        messages = self.enterContext(anthropic.Anthropic(_strict_response_validation=True)).messages
        asked = {
            "model": "caller",
            "messages": HI,
            "tools": [GET],
            "thinking": THINK,
        }
        start, *_ = messages.create(**asked, max_tokens=99, stream=True)
        usage = start.message.usage
        self.assertEqual(
            messages.count_tokens(**asked).input_tokens,
            usage.input_tokens + usage.cache_read_input_tokens,
        )
        whole = messages.create(**asked, max_tokens=99, stop_sequences=["ur"])
        self.assertEqual(
            (whole.content[1].text, whole.stop_reason, whole.stop_sequence),
            ("S", "stop_sequence", "ur"),
        )
        self.assertEqual("msg_" + whole._request_id, whole.id)

    def test_typed_errors_also_for_streams(self):
        messages = self.client.with_options(max_retries=0).messages
        for stream in (False, True):
            for asked, kind, word in (
                ({"system": "x" * 99}, anthropic.BadRequestError, "invalid_request_error"),
                ({"model": "claude"}, anthropic.NotFoundError, "not_found_error"),
                ({"model": "down"}, anthropic.APIStatusError, "overloaded_error"),
                ({"system": "x" * 34_000_000}, anthropic.APIStatusError, "request_too_large"),
            ):
                with self.assertRaises(kind) as caught:
                    messages.create(
                        **{"model": "babbler", "max_tokens": 9, "messages": HI} | asked,
                        stream=stream,
                    )
                self.assertEqual(caught.exception.body["error"]["type"], word)

    def test_a_failure_in_mid_stream_is_raised(self):
        tool = GET | {"input_schema": {"not": {"required": ["city"]}}}
        stream = self.client.messages.create(
            model="caller", max_tokens=99, messages=HI, tools=[tool], thinking=THINK, stream=True
        )
        with self.assertRaisesRegex(anthropic.APIStatusError, "does not fit its schema"):
            list(stream)


if __name__ == "__main__":
    unittest.main()
