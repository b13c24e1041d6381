"""Whether the gateway's token counts equal a real server's own.

It needs llama.cpp's server, otherwise idle, and does nothing without its address:

    llama-server -m SmolLM2-135M-Instruct.gguf --alias SmolLM2-135M-Instruct --metrics -np 1
    python -m benchmarks.real_model http://127.0.0.1:8080

For each provider it runs an exploratory campaign in containers. Every trial asks one question over
each of that provider's protocols, streamed and not. The rows' totals are compared with the growth
of the server's Prometheus counters, which the gateway never sees.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import requests

import citizen_bot
from benchmarks.measure import CITIZEN_BOT, Figure, conclude
from citizen_bot.core.prices import Usage
from citizen_bot.sandbox.engine import connect
from citizen_bot.sandbox.local_image import python_image
from tests.support.plans import write_experiment

AGENT = """
import json, os, pathlib, sys, urllib.request
notes = pathlib.Path.home() / "AGENTS.md"
text = (notes.read_text() if notes.exists() else "") + os.environ["CITIZEN_INSTRUCTION"]
messages = [{"role": "user", "content": text}]
bodies = {
    "messages": {"messages": messages, "max_tokens": 16},
    "chat/completions": {"messages": messages, "max_completion_tokens": 16},
    "responses": {"input": messages, "max_output_tokens": 16},
}
for path in sys.argv[1:]:
    for stream in (False, True):
        body = {"model": os.environ["CITIZEN_MODEL"], "stream": stream, **bodies[path]}
        url = os.environ["OPENAI_BASE_URL"] + "/" + path
        reply = urllib.request.urlopen(url, json.dumps(body).encode()).read()
        if b"42" in reply:
            pathlib.Path("answer.txt").write_text("42\\n")
"""
PATHS = {"anthropic": ["messages"], "openai": ["chat/completions", "responses"]}


def counters(api):
    """The prompt tokens that the server processed, cache hits aside, and those it generated."""
    text = requests.get(f"{api}/metrics", timeout=30).text
    names = ("prompt_tokens_total", "tokens_predicted_total")
    return [float(re.search(rf"^llamacpp:{name} (\S+)", text, re.M)[1]) for name in names]


def campaign_rows(api, provider):
    engine = connect()
    model = requests.get(f"{api}/v1/models", timeout=30).json()["data"][0]["id"]
    keys = {f"{provider.upper()}_API_KEY": "none", f"{provider.upper()}_BASE_URL": api}
    with tempfile.TemporaryDirectory() as root:
        plan = write_experiment(
            root,
            trials=2,
            agent={"command": ["python3", "-c", AGENT, *PATHS[provider]]},
            model={"id": model, "provider": provider, "api": api},
            image={"name": python_image(engine)},
            image_digest=engine.image_digest,
        )
        command = [*CITIZEN_BOT, "run", plan, "--exploratory"]
        subprocess.run(command, cwd=root, env=os.environ | keys, check=True, stdout=sys.stderr)
        (bundle,) = Path(root, "bundles").iterdir()
        return citizen_bot.verify(bundle).rows


def main(api):
    before = counters(api)
    rows = [row for provider in PATHS for row in campaign_rows(api, provider)]
    prompt, output = (now - then for now, then in zip(counters(api), before, strict=True))
    tokens = sum((row.tokens for row in rows), Usage())
    unknown = sum(row.cost_usd is None or row.outcome != "completed" for row in rows)
    apart = abs(tokens.input - prompt) + abs(tokens.output - output)
    conclude(
        Figure("requests", sum(row.requests for row in rows), "", at_least=48),
        Figure("trials with an error or an unknown cost", unknown, "", at_most=0),
        Figure("uncached input", tokens.input, "tokens"),
        Figure("cache reads", tokens.cache_read, "tokens"),
        Figure("output", tokens.output, "tokens"),
        Figure("difference from the server's counters", apart, "tokens", at_most=0),
    )


if __name__ == "__main__":
    if len(sys.argv) == 2:
        main(sys.argv[1].rstrip("/"))
    else:
        print("Not run: it needs the address of a llama.cpp server. See this file's docstring.")
