"""The OpenAI Agents SDK with HostedMCPTool, and with its compaction session."""

import asyncio
import itertools
import json
import unittest

import agents
from openai import AsyncOpenAI

from hosted import MODEL, lines, sent, server

# The ways in which a run gets the earlier turns.
HISTORIES = ["input", "unstored input", "session", "unstored session", "conversation session", "conversation", "previous response"]


class Chat:
    """Runs an agent turn by turn, and keeps the history in one of the HISTORIES."""

    def __init__(self, client: AsyncOpenAI, tool: agents.HostedMCPTool, history: str, streamed: bool) -> None:
        settings = agents.ModelSettings(store=not history.startswith("unstored"))
        self.agent = agents.Agent(name="Pilot", model=agents.OpenAIResponsesModel(MODEL, client), tools=[tool], model_settings=settings)
        self.client, self.history, self.streamed = client, history, streamed
        self.last: agents.RunResult | agents.RunResultStreaming | None = None
        self.conversation: str | None = None
        self.session: agents.Session | None = None
        if history == "conversation session":
            self.session = agents.OpenAIConversationsSession(openai_client=client)
        elif history.endswith("session"):
            self.session = agents.SQLiteSession("chat")

    async def ask(self, question: str) -> agents.RunResult | agents.RunResultStreaming:
        if self.history == "conversation" and not self.conversation:
            self.conversation = (await self.client.conversations.create()).id
        if self.history.endswith("input") and self.last:
            return await self.run([*self.last.to_input_list(), {"role": "user", "content": question}])
        return await self.run(question)

    async def run(self, start: str | list[agents.TResponseInputItem] | agents.RunState) -> agents.RunResult | agents.RunResultStreaming:
        chained = self.history == "previous response"
        previous = self.last.last_response_id if chained and self.last and not isinstance(start, agents.RunState) else None
        run = agents.Runner.run_streamed if self.streamed else agents.Runner.run
        result = run(
            self.agent,
            start,
            session=self.session,
            conversation_id=self.conversation,
            previous_response_id=previous,
            auto_previous_response_id=chained,
        )
        if isinstance(result, agents.RunResultStreaming):
            async for _ in result.stream_events():
                pass
            self.last = result
        else:
            self.last = await result
        return self.last

    async def recall(self) -> str:
        return (await self.ask("recall")).final_output


class Case(unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self) -> None:
        asyncio.get_running_loop().set_debug(False)
        self.client = await self.enterAsyncContext(AsyncOpenAI())

    def chats(self, name: str, tool: agents.HostedMCPTool, first_streams: bool) -> list[tuple[str, Chat]]:
        """Returns a chat for each kind of history, with a text that no other chat sends. Every second one streams."""
        streams = itertools.cycle([first_streams, not first_streams])
        return [(f"{name}-{history.replace(' ', '-')}", Chat(self.client, tool, history, next(streams))) for history in HISTORIES]


class HostedTools(Case):
    async def test_calls_that_need_no_approval(self) -> None:
        for mark, chat in self.chats("plain", agents.HostedMCPTool(server()), first_streams=False):
            with self.subTest(mark):
                result = await chat.ask(f"send {mark}; fail b")
                self.assertEqual(result.final_output, f"Results: send: {mark}, Error: fail: b")
                self.assertEqual(lines(await chat.recall(), "tool"), [f"send: {mark}", "Error: fail: b"])
                self.assertEqual(sent(mark), 1)

    async def check_approvals(self, mark: str, chat: Chat, answer: str) -> None:
        """Checks a turn in which the call with the text was approved, and another was refused."""
        self.assertIn(f"send: {mark}", answer)
        self.assertIn("the user refused it", answer)
        self.assertEqual(len(lines(await chat.recall(), "tool")), 2)
        self.assertEqual((sent(mark), sent("refused")), (1, 0))

    async def test_approval_by_a_callback(self) -> None:
        def decide(request: agents.MCPToolApprovalRequest) -> agents.MCPToolApprovalFunctionResult:
            return {"approve": "refused" not in request.data.arguments}

        for mark, chat in self.chats("callback", agents.HostedMCPTool(server("always"), on_approval_request=decide), first_streams=False):
            with self.subTest(mark):
                result = await chat.ask(f"send {mark}; send refused")
                await self.check_approvals(mark, chat, result.final_output)

    async def test_approval_by_an_interruption_and_a_saved_state(self) -> None:
        for mark, chat in self.chats("interrupted", agents.HostedMCPTool(server("always")), first_streams=True):
            with self.subTest(mark):
                paused = await chat.ask(f"send {mark}; send refused")
                self.assertEqual(sent(mark), 0)
                state = await agents.RunState.from_json(chat.agent, json.loads(paused.to_state().to_string()))
                approved, refused = state.get_interruptions()
                state.approve(approved)
                state.reject(refused)
                await self.check_approvals(mark, chat, (await chat.run(state)).final_output)


class CompactionSession(Case):
    async def test_past_the_tenth_turn(self) -> None:
        # The session compacts a stored response by its id, and otherwise sends its items.
        for history in "session", "unstored session":
            with self.subTest(history):
                chat = Chat(self.client, agents.HostedMCPTool(server()), history, streamed=False)
                items = agents.SQLiteSession("chat")
                chat.session = agents.OpenAIResponsesCompactionSession("chat", items, client=self.client, model=MODEL)
                # A turn without calls leaves one item, and the first also has the list of tools.
                questions = [f"turn {n}" for n in range(11)] + ["read last"]
                for question in questions:
                    await chat.ask(question)
                self.assertEqual([item.get("type") for item in await chat.session.get_items()].count("compaction"), 1)

                recalled = await chat.recall()
                self.assertRegex(recalled, r"(?s)turn 0.*turn 8.*GIST.*turn 9.*recall$")
                self.assertEqual((lines(recalled, "tool"), recalled.count("Results:")), (["read: last"], 3))
