"""The official client against a daemon that clients_test.cc starts, at OPENAI_BASE_URL."""

import math
import typing
import unittest

import openai
import pydantic

HI = [{"role": "user", "content": "hi"}]


class Get(pydantic.BaseModel):
    city: str


class Forecast(pydantic.BaseModel):
    sky: typing.Literal["clear", "grey"]
    windy: bool


class OfficialClient(unittest.TestCase):
    def setUp(self):
        # With this, a response that does not fit the client's types is an error.
        self.client = openai.OpenAI(api_key="none", max_retries=0, _strict_response_validation=True)
        self.addCleanup(self.client.close)
        self.chat = self.client.chat.completions

    def test_chat(self):
        reply = self.chat.create(model="caller", messages=HI, stop="<tool", temperature=None)
        self.assertEqual(reply.choices[0].message.content, "Sure")
        self.assertEqual(reply.choices[0].message.reasoning_content, "Hm.")
        self.assertEqual(reply.usage.completion_tokens_details.reasoning_tokens, 1)
        self.assertIn("refusal", reply.choices[0].message.model_fields_set)
        self.assertEqual("chatcmpl-" + reply._request_id, reply.id)

    def test_streams_of_several_choices_join_to_the_whole(self):
        asked = {"model": "babbler", "messages": HI, "seed": 5, "max_tokens": 9, "n": 3}
        asked |= {"logprobs": True, "top_logprobs": 2}
        whole = self.chat.create(**asked)
        with self.chat.stream(**asked, stream_options={"include_usage": True}) as stream:
            joined = stream.until_done().current_completion_snapshot
        self.assertEqual(len({choice.message.content for choice in whole.choices}), 3)
        for ours, theirs in zip(joined.choices, whole.choices, strict=True):
            self.assertEqual(ours.message.content, theirs.message.content)
            self.assertEqual([len(token.top_logprobs) for token in ours.logprobs.content], [2] * 9)
        self.assertEqual(joined.usage.completion_tokens, 27)
        self.assertEqual(joined.usage.prompt_tokens, whole.usage.prompt_tokens)

    def test_usage_is_streamed_only_on_request(self):
        asked = {"model": "babbler", "messages": HI, "max_tokens": 3, "stream": True}
        self.assertTrue(all(c.usage is None and c.choices for c in self.chat.create(**asked)))
        *_, last = self.chat.create(**asked, stream_options={"include_usage": True})
        self.assertEqual((last.choices, last.usage.completion_tokens), ([], 3))

    def test_the_accumulator_joins_tool_calls_and_they_can_be_sent_back(self):
        tools = [openai.pydantic_function_tool(Get, name="get")]
        with self.chat.stream(model="caller", messages=HI, tools=tools) as stream:
            choice = stream.get_final_completion().choices[0]
        calls = choice.message.tool_calls
        self.assertEqual(choice.finish_reason, "tool_calls")
        self.assertEqual([call.function.parsed_arguments.city for call in calls], ["Köln", "Oslo"])
        results = [{"role": "tool", "tool_call_id": call.id, "content": "Sun"} for call in calls]
        again = self.chat.create(model="caller", messages=[*HI, choice.message, *results])
        self.assertEqual(again.choices[0].finish_reason, "stop")

    def test_parse(self):
        reply = self.chat.parse(model="caller", messages=HI, response_format=Forecast, seed=1)
        self.assertIsInstance(reply.choices[0].message.parsed, Forecast)

    def test_completions(self):
        asked = {"model": "babbler", "prompt": ["a", "b"], "seed": 1, "max_tokens": 4, "n": 2}
        reply = self.client.completions.create(**asked, echo=True)
        self.assertEqual([choice.text[0] for choice in reply.choices], list("aabb"))
        self.assertEqual(reply.usage.total_tokens, 18)

    def test_embeddings_as_base64_and_as_floats(self):
        self.client._strict_response_validation = False  # Its own default does not fit its types.
        asked = {"model": "embedder", "input": ["word", "é"]}
        packed = self.client.embeddings.create(**asked)
        plain = self.client.embeddings.create(**asked, encoding_format="float")
        for one, other in zip(packed.data, plain.data, strict=True):
            self.assertEqual(len(one.embedding), 32)
            self.assertAlmostEqual(math.hypot(*one.embedding), 1, places=5)
            self.assertLess(math.dist(one.embedding, other.embedding), 1e-6)
        self.assertEqual(packed.usage.prompt_tokens, 6)

    def test_models(self):
        names = [model.id for model in self.client.models.list()]
        self.assertEqual(names, ["caller", "agent", "babbler", "down", "embedder"])
        self.assertIn("embed", self.client.models.retrieve("Embedder").capabilities)

    def test_typed_errors_also_for_streams(self):
        long = [{"role": "user", "content": "x" * 99}]
        for stream in (False, True):
            for asked, kind, field, value in (
                ({"temperature": -1}, openai.BadRequestError, "param", "temperature"),
                ({"messages": long}, openai.BadRequestError, "code", "context_length_exceeded"),
                ({"model": "embedder"}, openai.BadRequestError, "param", "model"),
                ({"model": "gpt-4"}, openai.NotFoundError, "code", "model_not_found"),
                ({"model": "down"}, openai.InternalServerError, "status_code", 503),
                ({"user": "x" * 34_000_000}, openai.APIStatusError, "status_code", 413),
            ):
                with self.assertRaises(kind) as caught:
                    self.chat.create(**{"model": "babbler", "messages": HI} | asked, stream=stream)
                self.assertEqual(getattr(caught.exception, field), value)


if __name__ == "__main__":
    unittest.main()
