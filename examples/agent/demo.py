"""Runs an agent through MCP tools, and kills respool in the middle of two of its calls.

usage: demo.py RESPOOL serve [FLAG...]
"""

import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path
from urllib.request import urlopen

from openai.types.responses import Response

from agent import Agent
from harbour import harbour_office

# The task, by the tool that each step needs.
STEPS = {
    "book_berth": "Book a berth for the boat Marie.",
    "read_tide": "Then read the tide for Brest.",
    "pay_fee": "Then pay a fee of 40 euros.",
}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Respool:
    """A server of the demo's own, so that killing it harms no other."""

    def __init__(self, command: list[str], tools_url: str, folder: Path) -> None:
        address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}"
        self.log = folder / "respool.log"
        self.command = [*command, "--listen", address, "--mcp-allow", tools_url, "--data-dir", str(folder / "data")]
        self.start()

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log)

    def wait_until_ready(self) -> None:
        while self.process.poll() is None:
            try:
                urlopen(f"{self.url}/readyz").close()
                return
            except OSError:
                time.sleep(0.2)
        sys.exit(f"respool did not start:\n{self.log.read_text()}")

    def crash_and_restart(self) -> None:
        self.process.kill()
        self.process.wait()
        self.start()

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait()


def report(response: Response) -> Response:
    print(f"agent:   the response is {response.status}. {response.error.message if response.error else ''}".rstrip())
    return response


def settle_payment(agent: Agent, response: Response, runs: Counter[str]) -> Response:
    """Only the harbour knows whether an interrupted payment went through. So this looks there, and tells the model."""
    in_doubt = [item.name for item in response.output if item.type == "mcp_call" and item.status == "incomplete"]
    if in_doubt != ["pay_fee"] or runs["pay_fee"] == 0:
        return response
    print("demo:    the harbour's books show the payment, so the agent is told that and goes on")
    # respool never repeats a call with effects, but a model can ask for a new one. So this turn may call no tool.
    return report(agent.run("I have checked: the fee is paid. Tell me the berth and the tide.", previous=response.id, tool_choice="none"))


def do_task(agent: Agent, runs: Counter[str]) -> Response:
    response = report(agent.run(" ".join(STEPS.values())))
    response = settle_payment(agent, response, runs)
    # A small model may stop early, or make up a result.
    for tool, step in STEPS.items():
        if runs[tool] == 0:
            print(f"demo:    the model has not called {tool}, so it is made to")
            response = report(agent.run(step, previous=response.id, tool_choice={"type": "mcp", "server_label": "harbour", "name": tool}))
            response = settle_payment(agent, response, runs)
    return response


def demonstrate(respool: Respool, tools_port: int, tools_url: str) -> None:
    runs: Counter[str] = Counter()

    def during(tool: str) -> None:
        runs[tool] += 1
        print(f"harbour: {tool} runs (run {runs[tool]})")
        if tool in ("read_tide", "pay_fee") and runs[tool] == 1:
            print(f"demo:    kill -9 of respool before {tool} has answered, and a restart")
            respool.crash_and_restart()

    office = harbour_office(during)
    threading.Thread(target=lambda: office.run("streamable-http", port=tools_port), daemon=True).start()
    print(f"demo:    starting respool, which may have a model to download. Its log is {respool.log}")
    respool.wait_until_ready()

    response = do_task(Agent(f"{respool.url}/v1", tools_url), runs)
    print("harbour: in all,", ", ".join(f"{tool} ran {runs[tool]}x" for tool in STEPS))
    if any(runs[tool] == 0 for tool in STEPS):
        sys.exit("The model did not call all three tools. Choose one whose chat template supports tools, with --model.")
    if response.status != "completed":
        sys.exit(1)


def main(command: list[str]) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that respool is stopped too
    tools_port = free_port()
    tools_url = f"http://127.0.0.1:{tools_port}/mcp"
    with tempfile.TemporaryDirectory(prefix="respool-demo-") as folder:
        Path(folder).chmod(0o711)  # Under root, Postgres runs as another user.
        respool = Respool(command, tools_url, Path(folder))
        try:
            demonstrate(respool, tools_port, tools_url)
        finally:
            respool.stop()


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(sys.argv[1:])
