"""The Responses API of OpenAI's client, against a daemon that clients_test.cc starts."""

import json
import typing
import unittest

import openai
import pydantic

GET = {"type": "function", "name": "get", "parameters": {"type": "object"}, "strict": False}


class Forecast(pydantic.BaseModel):
    sky: typing.Literal["clear", "grey"]
    windy: bool


class Responses(unittest.TestCase):
    def setUp(self):
        self.client = self.enterContext(openai.OpenAI())
        self.responses = self.client.responses

    def results(self, response):
        return [
            {
                "type": "function_call_output",
                "call_id": item.call_id,
                "output": "Sun in " + json.loads(item.arguments)["city"],
            }
            for item in response.output
            if item.type == "function_call"
        ]

    def test_a_streamed_tool_loop_with_and_without_stored_state(self):
        with self.responses.stream(model="agent", input="hi", tools=[GET]) as stream:
            first = stream.get_final_response()
        self.assertEqual(
            [item.type for item in first.output],
            ["reasoning", "message", "function_call", "function_call"],
        )
        results = self.results(first)
        history = [{"role": "user", "content": "hi"}, *first.output, *results]
        for asked in (
            {"input": results, "previous_response_id": first.id},
            {"input": history, "store": False},
        ):
            with self.responses.stream(model="agent", tools=[GET], **asked) as stream:
                deltas = [
                    event.delta for event in stream if event.type == "response.output_text.delta"
                ]
                self.assertEqual(stream.get_final_response().output_text, "Sunny twice")
            self.assertEqual("".join(deltas), "Sunny twice")

    def test_parse(self):
        reply = self.responses.parse(
            model="caller", input="hi", text_format=Forecast, extra_body={"seed": 1}
        )
        self.assertIsInstance(reply.output_parsed, Forecast)

    def test_every_event_and_stored_object_fits_the_clients_types(self):
        responses = self.enterContext(openai.OpenAI(_strict_response_validation=True)).responses
        asked = {"model": "agent", "input": "hi", "tools": [GET]}
        *_, last = responses.create(**asked, stream=True, top_logprobs=1)
        self.assertEqual(responses.retrieve(last.response.id), last.response)
        self.assertEqual(
            responses.input_tokens.count(**asked).input_tokens, last.response.usage.input_tokens
        )
        second = responses.create(
            model="agent", input=self.results(last.response), previous_response_id=last.response.id
        )
        items = list(responses.input_items.list(second.id, limit=2, order="asc"))
        self.assertEqual(
            [item.type for item in items[-3:]], ["function_call"] + ["function_call_output"] * 2
        )
        self.assertEqual(len(items), 7)
        responses.delete(second.id)
        self.assertRaises(openai.NotFoundError, responses.retrieve, second.id)

    def test_typed_errors_also_for_streams(self):
        responses = self.client.with_options(max_retries=0).responses
        for stream in (False, True):
            for asked, kind, field, value in (
                (
                    {"tools": [{"type": "web_search"}]},
                    openai.BadRequestError,
                    "param",
                    "tools[0].type",
                ),
                ({"input": "x" * 99}, openai.BadRequestError, "code", "context_length_exceeded"),
                ({"model": "gpt-5"}, openai.NotFoundError, "code", "model_not_found"),
                ({"model": "down"}, openai.InternalServerError, "status_code", 503),
            ):
                with self.assertRaises(kind) as caught:
                    responses.create(**{"model": "babbler", "input": "hi"} | asked, stream=stream)
                self.assertEqual(getattr(caught.exception, field), value)

    def test_a_background_response_is_streamed_again_from_a_sequence_number(self):
        asked = {"model": "caller", "input": "hi", "tools": [GET], "background": True}
        with self.responses.create(**asked, stream=True) as stream:
            first = [next(stream) for _ in range(4)]
        response_id = first[0].response.id
        rest = list(self.responses.retrieve(response_id, stream=True, starting_after=3))
        numbers = [event.sequence_number for event in first + rest]
        self.assertEqual(numbers, list(range(len(numbers))))
        self.assertEqual(rest[-1].response, self.responses.retrieve(response_id))
        with self.responses.stream(response_id=response_id, starting_after=3) as stream:
            self.assertEqual(stream.get_final_response().output_text, "Sure")
        self.assertEqual(self.responses.cancel(response_id).status, "completed")
        self.responses.delete(response_id)
        with self.assertRaises(openai.NotFoundError):
            self.responses.retrieve(response_id)

    def test_a_failure_in_mid_stream_is_raised(self):
        tool = GET | {"parameters": {"not": {"required": ["city"]}}}
        stream = self.responses.create(model="caller", input="hi", tools=[tool], stream=True)
        with self.assertRaises(openai.APIError) as caught:
            list(stream)
        self.assertEqual(caught.exception.code, "invalid_reply")


if __name__ == "__main__":
    unittest.main()
