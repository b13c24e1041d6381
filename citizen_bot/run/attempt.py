"""The agent's part of a trial: from its launch until it is dead and its last reply is metered."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

from citizen_bot.agents.adapter import HOME, PORTS, Invocation
from citizen_bot.agents.registry import adapter_for
from citizen_bot.bundle.record import Channel, Entry, Exit, Launch, LaunchFailed, Output, Running
from citizen_bot.core.files import MIB
from citizen_bot.gateway.gate import Gate
from citizen_bot.gateway.server import Gateway
from citizen_bot.plan.schedule import Slot
from citizen_bot.run.arms import PROMPT
from citizen_bot.run.bench import Bench
from citizen_bot.run.ending import Facts, exit_of
from citizen_bot.sandbox import archive, process
from citizen_bot.sandbox.containers import Container
from citizen_bot.sandbox.engine import EngineError
from citizen_bot.sandbox.process import Ran, Watch
from citizen_bot.sandbox.relay import Relay

LAUNCHES = 3
RELAUNCH_SECONDS = 1.0
CAP_GRACE_SECONDS = 3.0  # For an agent that was refused to end by itself and print its result.
_IDLE = ("sleep", "2147483647")
_STDIN = "/opt/citizen/stdin"


@dataclass(frozen=True)
class Shell:
    """A trial's live container, before its agent starts."""

    container: Container
    watch: Watch

    def run(
        self,
        argv: Sequence[str],
        env: Mapping[str, str] | None = None,
        stdin: bytes = b"",
        timeout: float | None = None,
    ) -> Ran:
        """Its output is not recorded. Passing a limit ends the container, and so the attempt."""
        if stdin:
            self.container.put(archive.pack([archive.file(_STDIN, stdin)]))
            argv = ["sh", "-c", f'exec "$@" < {_STDIN}', "sh", *argv]
        watch = Watch(
            timeout or self.watch.timeout_sec, self.watch.output_bytes, self.watch.should_stop
        )
        return process.execute(self.container, argv, env or {}, watch)


@dataclass(frozen=True)
class Prelude:
    """For a trial whose instruction is worked out inside its container."""

    instruct: Callable[[Shell], str]
    files: Mapping[str, bytes] = field(default_factory=dict)  # By absolute path.
    channels: tuple[Channel, ...] = ("agent",)


def run_agent(
    bench: Bench,
    slot: Slot,
    append: Callable[[Entry], None],
    gateway: Gateway,
    cancelled: threading.Event,
    prelude: Prelude,
) -> Exit:
    """A trial with no check container. Appends everything from Launch to Exit."""
    with Attempt(bench, slot, append, cancelled, prelude).played(gateway) as (ended, _):
        append(ended)
    return ended


@dataclass
class Attempt:
    bench: Bench
    slot: Slot
    append: Callable[[Entry], None]
    cancelled: threading.Event
    prelude: Prelude | None = None
    _refused_at: float | None = None

    @contextmanager
    def played(self, gateway: Gateway) -> Iterator[tuple[Exit, Container | None]]:
        """How it ended, for the caller to append, and its stopped container."""
        with ExitStack() as stack:
            with gateway.trial(self.append, uuid.uuid4().hex) as gate:
                container, facts = self._launch(gate, stack)
            facts = facts._replace(refusal=gate.refusal, provider_error=gate.provider_error)
            yield exit_of(facts, self.bench.plan, self.bench.arms[self.slot.arm]), container

    def _launch(self, gate: Gate, stack: ExitStack) -> tuple[Container | None, Facts]:
        channels = self.prelude.channels if self.prelude else ("agent",)
        routes = {PORTS[channel]: partial(gate.connect, channel) for channel in channels}
        reason = ""
        for launch in range(LAUNCHES):
            if self.cancelled.wait(launch * RELAUNCH_SECONDS):
                return None, Facts(cancelled=True)
            with ExitStack() as lease:
                invocation = self._announce()
                try:
                    relay = lease.enter_context(self.bench.relays.lease(routes))
                    container = stack.enter_context(self._create(invocation, relay))
                    self._furnish(container)
                except EngineError as error:
                    reason = error.message
                    self.append(LaunchFailed(at=datetime.now(UTC), reason=reason))
                    continue
                self.append(Running(at=datetime.now(UTC)))
                return container, self._play(container, gate, relay)
        return None, Facts(not_launched=reason)

    def _invocation(self, instruction: str) -> Invocation:
        plan, arm = self.bench.plan, self.bench.arms[self.slot.arm]
        return adapter_for(plan.agent.name).invoke(
            plan.agent, plan.model, arm.components, instruction
        )

    def _announce(self) -> Invocation:
        bench, exam = self.bench, self.bench.exams.get(self.slot.task)
        stage = bench.stage(self.slot.task)
        invocation = self._invocation(exam.task.instruction if exam else PROMPT)
        task_digest = exam.task.digest if exam else bench.plan.tasks.digest
        assert task_digest, "Only a pinned plan is run."
        launch = Launch(
            at=datetime.now(UTC),
            image=stage.record.digest,
            manifest=bench.arms[self.slot.arm].digest,
            task_digest=task_digest,
            agent_version=bench.plan.agent.version,
            command=tuple(invocation.argv),
            variables=tuple(sorted(stage.spec(*invocation).env)),
        )
        self.append(launch)
        return invocation

    def _create(self, invocation: Invocation, relay: Relay) -> Container:
        stage = self.bench.stage(self.slot.task)
        spec = stage.spec(_IDLE, {}) if self.prelude else stage.spec(*invocation)
        return self.bench.yard.create(
            spec._replace(network=relay.network, volumes=self.bench.volumes)
        )

    def _furnish(self, container: Container) -> None:
        stage, arm = self.bench.stage(self.slot.task), self.bench.arms[self.slot.arm]
        writable = (
            path for path in arm.folders if archive.within(path, HOME, stage.record.workdir)
        )
        files = self.prelude.files if self.prelude else {}
        container.put(
            stage.files(),
            archive.pack(map(archive.folder, sorted(writable))),
            archive.load(arm.tar),
            archive.pack(archive.file(path, data) for path, data in files.items()),
        )
        if self.prelude:
            container.start()

    def _play(self, container: Container, gate: Gate, relay: Relay) -> Facts:
        watch = Watch(
            self.bench.stage(self.slot.task).timeout_sec,
            self.bench.plan.limits.output_mb * MIB,
            lambda: self.cancelled.is_set() or relay.broken or self._gate_is_shut(gate),
            lambda stream, text: self.append(Output(stream=stream, text=text)),
        )
        fault = None
        try:
            ran = self._run(container, watch)
        except EngineError as error:
            relay.broken = True  # The agent may be alive, so no other trial may share its network.
            return Facts(fault=error.message, cancelled=self.cancelled.is_set())
        if relay.broken:
            fault = "the relay container was killed"
        elif ran.code and not ran.stopped and container.ran_out_of_memory():
            fault = "the agent ran out of memory"
        return Facts(ran=ran, fault=fault, cancelled=self.cancelled.is_set())

    def _run(self, container: Container, watch: Watch) -> Ran:
        if not self.prelude:
            return process.run(container, watch)
        try:
            argv, env = self._invocation(self.prelude.instruct(Shell(container, watch)))
            return process.execute(container, argv, {**env, "HOME": HOME}, watch)
        finally:
            container.kill()
            container.wait()

    def _gate_is_shut(self, gate: Gate) -> bool:
        if gate.refusal and self._refused_at is None:
            self._refused_at = time.monotonic()
        waited = time.monotonic() - self._refused_at if self._refused_at else 0
        return gate.failure is not None or waited > CAP_GRACE_SECONDS
