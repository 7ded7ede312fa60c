"""OpenAI's Agents SDK, against a daemon that clients_test.cc starts."""

import typing
import unittest

import agents
import openai
import pydantic


@agents.function_tool
def get(city: str) -> str:
    """Gives the weather in a city."""
    return f"Sun in {city}"


class Forecast(pydantic.BaseModel):
    sky: typing.Literal["clear", "grey"]


class Agents(unittest.IsolatedAsyncioTestCase):
    # One test, because the SDK keeps its connections in the first event loop.
    async def test_tool_loops_typed_output_and_errors(self):
        agent = agents.Agent(name="Weather", instructions="Help.", model="agent", tools=[get])
        streamed = agents.Runner.run_streamed(agent, "hi")
        names = [
            event.name
            async for event in streamed.stream_events()
            if event.type == "run_item_stream_event"
        ]
        self.assertEqual(names.count("tool_output"), 2)
        self.assertEqual(streamed.final_output, "Sunny twice")
        self.assertEqual((await agents.Runner.run(agent, "hi")).final_output, "Sunny twice")

        seeded = agents.ModelSettings(extra_body={"seed": 1})
        typed = await agents.Runner.run(
            agent.clone(tools=[], output_type=Forecast, model_settings=seeded), "hi"
        )
        self.assertIsInstance(typed.final_output, Forecast)

        with self.assertRaises(openai.NotFoundError):
            await agents.Runner.run(agent.clone(model="nobody"), "hi")
        with self.assertRaisesRegex(openai.BadRequestError, "web_search"):
            async for _ in agents.Runner.run_streamed(
                agent.clone(tools=[agents.WebSearchTool()]), "hi"
            ).stream_events():
                pass


if __name__ == "__main__":
    unittest.main()
