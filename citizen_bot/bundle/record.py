"""A trial's record: the journal while it runs, and its transcript and raw evidence afterwards.

One JSON object a line, appended as things happen. Every row and figure derives from records.
"""

from typing import Annotated, Literal

from pydantic import AwareDatetime, Field, JsonValue

from citizen_bot.core.model import Count, Digest, Model
from citizen_bot.core.prices import Usage
from citizen_bot.qualification.model import Observed

Channel = Literal["agent", "selector", "judge"]
Ending = Literal[
    "completed",  # The agent ended by itself, with no error.
    "timeout",
    "trial-cap",
    "output-limit",
    "disk-limit",
    "crash",
    "api-error",
    "campaign-cap",
    "interrupted",  # The runner was stopped or killed.
    "not-launched",  # Every launch failed before the agent started.
    "wrong-setup",  # The agent reported a version, plugins or tools that its arm does not declare.
]


class Start(Model):
    """First in every record, and on disk before anything is launched."""

    type: Literal["start"] = "start"
    at: AwareDatetime
    position: int
    task: str
    arm: str
    trial: int
    exploratory: bool
    start: int  # The number of the campaign start (first or resume) that made this attempt.
    shard: int
    plan: Digest  # Of the plan's frozen part.
    format: Literal[1, 2] = Field(
        default=1, description="The format whose rules turn this record into a row."
    )


class Launch(Model):
    """Written before each try at starting the containers."""

    type: Literal["launch"] = "launch"
    at: AwareDatetime
    image: Digest
    manifest: Digest
    task_digest: Digest
    agent_version: str
    command: tuple[str, ...]
    variables: tuple[str, ...]  # Names only.
    network: Literal["gateway-only"] = "gateway-only"
    prompt_paths: tuple[str, ...] = Field(
        default=(), description="Held-back paths that the task's prompt names. Opening one is fine."
    )


class LaunchFailed(Model):
    """The agent did not start, so the attempt may be launched again."""

    type: Literal["launch-failed"] = "launch-failed"
    at: AwareDatetime
    reason: str


class Running(Model):
    """Written just before the agent starts. From here on the attempt counts, whatever happens."""

    type: Literal["running"] = "running"
    at: AwareDatetime


class Message(Model):
    """One part of a conversation on the wire, stored once. `parent` links a prefix tree."""

    type: Literal["message"] = "message"
    id: int
    parent: int | None
    role: str  # As on the wire; "tools" and "system" for those request fields.
    content: JsonValue


class Request(Model):
    """On disk before the request is forwarded, so that a crash cannot hide its cost."""

    type: Literal["request"] = "request"
    at: AwareDatetime
    number: int
    channel: Channel = "agent"
    endpoint: str
    model: str
    effort: str | None
    max_prompt_tokens: Count  # With the next field, the worst case that was reserved.
    max_output_tokens: Count
    passes: int = Field(default=1, ge=1)  # Each may use that much. 2 if the server may compact.
    context: int | None  # The last message sent.


class ToolCall(Model):
    name: str
    input: str  # As JSON text.


class Reply(Model):
    type: Literal["reply"] = "reply"
    at: AwareDatetime
    number: int  # Of its request.
    status: int | None  # None when no answer came.
    model: str | None  # The model that served it.
    response_id: str | None
    usage: Usage  # As far as it arrived.
    metered: bool  # Whether `usage` is final. If not, it is only a lower bound.
    compactions: tuple[Usage, ...] = ()  # Passes that the server made first, billed on top.
    error: str | None = None
    message: int | None = None
    tool_calls: tuple[ToolCall, ...] = ()


class Refusal(Model):
    """A request that the gateway did not forward. It cost nothing."""

    type: Literal["refusal"] = "refusal"
    at: AwareDatetime
    cause: Literal["trial-cap", "campaign-cap", "no-price", "not-allowed", "closed"]
    detail: str


class Output(Model):
    """What the agent printed, in whole lines."""

    type: Literal["output"] = "output"
    stream: Literal["stdout", "stderr"]
    text: str


class AgentReport(Model):
    """What the agent said of itself. A cross-check only: costs come from the wire."""

    version: str | None = None
    plugins: tuple[str, ...] | None = None
    mcp_servers: tuple[str, ...] | None = None
    skills: tuple[str, ...] | None = None
    tools: tuple[str, ...] | None = None
    cost_usd: float | None = None
    answer: str | None = None  # Its last words to the user.
    error: str | None = None
    api_error: bool = False


class Exit(Model):
    """The agent is dead and its last reply is metered."""

    type: Literal["exit"] = "exit"
    at: AwareDatetime
    ending: Ending
    code: int | None = None
    detail: str = ""
    seconds: float | None = None  # From the agent's start to its death.
    report: AgentReport = AgentReport()


class HeldBack(Model):
    """A change of the agent's that could steer the check, and so was undone before it ran."""

    path: str = Field(description="The absolute path in the container.")
    reason: str = Field(description="How that file could steer the check.")


class Check(Model):
    """What the task's check printed, and the reward that it wrote."""

    type: Literal["check"] = "check"
    at: AwareDatetime
    scope: Literal["workspace", "filesystem", "separate"] = Field(
        description="What the check saw: the working directory, everything, or the artifacts."
    )
    code: int | None
    timed_out: bool
    reward_file: str | None = Field(
        description="reward.json or reward.txt. Null if it wrote none that counts."
    )
    reward: str | None = Field(description="That file's text, unless it is too large.")
    output: str
    held_back: tuple[HeldBack, ...] = Field(default=(), description="At most the first 100.")
    services: bool = Field(
        default=False, description="Whether the agent's background processes were still running."
    )


class Downloaded(Model):
    """What the agent or the check asked of the recorded downloads. Absent if it asked nothing."""

    type: Literal["downloaded"] = "downloaded"
    phase: Literal["agent", "check"]
    served: Count = Field(description="The number of requests that the recording answered.")
    missed: Count = Field(description="The number of requests that it had no answer to.")
    misses: tuple[str, ...] = Field(description="Their addresses, each once; at most 100.")


class FileChange(Model):
    """One path that the agent added, changed or deleted."""

    type: Literal["file"] = "file"
    path: str = Field(description="The absolute path in the container.")
    change: Literal["added", "modified", "deleted"]
    kind: Literal["file", "folder", "link"] = "file"
    mode: int = Field(default=0o644, ge=0, le=0o7777, description="Its permission bits.")
    size: Count = 0
    digest: Digest | None = Field(default=None, description="Of a file's bytes, if they are kept.")
    text: str | None = Field(
        default=None, description="A UTF-8 file's content, or a link's target."
    )
    base64: str | None = Field(default=None, description="Any other file's content.")
    diff: str | None = Field(
        default=None, description="For a modified text file, the hunks of a unified diff."
    )


class Changes(Model):
    """Follows the `file` entries, and says whether they hold all that the agent changed."""

    type: Literal["changes"] = "changes"
    workdir: str
    count: Count = Field(description="The number of changed paths, whether or not they are listed.")
    complete: bool = Field(description="False if a size limit left out a path or its content.")


class Finish(Model):
    """Last in every record."""

    type: Literal["finish"] = "finish"
    at: AwareDatetime
    entries: Count  # Lines before this one.
    bytes: Count  # Their total size.


Entry = Annotated[
    Start
    | Launch
    | LaunchFailed
    | Running
    | Message
    | Request
    | Reply
    | Refusal
    | Output
    | Exit
    | Observed
    | FileChange
    | Changes
    | Downloaded
    | Check
    | Finish,
    Field(discriminator="type"),
]


class Download(Model):
    """One request and its answer. The bytes stay in the runner's cache, under their digest."""

    url: str = Field(description="The address that was asked for.")
    method: str = "GET"
    status: int = 200
    digest: Digest = Field(description="Of the answer's body.")
    size: Count = Field(description="Of the answer's body, in bytes.")
