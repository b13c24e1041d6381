"""A task's check, in a fresh container with no network, the agent's work and trusted tests."""

import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from itertools import chain
from typing import IO, NamedTuple

from citizen_bot.agents.adapter import HOME
from citizen_bot.bundle.record import Check
from citizen_bot.bundle.reward import MAX_REWARD_BYTES
from citizen_bot.core.files import MIB
from citizen_bot.run.bench import Bench
from citizen_bot.sandbox import archive, process
from citizen_bot.sandbox.archive import Member
from citizen_bot.sandbox.containers import Container, hosts_file
from citizen_bot.sandbox.engine import EngineError
from citizen_bot.sandbox.handover import Handover
from citizen_bot.sandbox.process import Ran, Watch

_REWARDS = "/logs/verifier"
_REWARD_FILES = ("reward.json", "reward.txt")  # The first wins.
_KEPT_OUTPUT = MIB  # Characters, from the end.
_SIGNALLED = range(129, 193)
_TRIES = 3


class Work(NamedTuple):
    """What an agent left, as its check will see it."""

    image: str
    roots: tuple[str, ...]
    tar: IO[bytes]
    withheld: list[str]


@contextmanager
def collected(bench: Bench, task: str, container: Container | None) -> Iterator[Work]:
    """From a stopped container or, with none, the untouched start."""
    stage, exam = bench.stage(task), bench.exams[task]
    image, roots = stage.image.id, [stage.record.workdir]
    with ExitStack() as stack:
        if container and exam.task.check_scope == "filesystem":
            image = stack.enter_context(container.snapshot())
            # The other places that the agent can write to. Links there are vetted too.
            roots += [top for top in (HOME, "/tmp", "/var/tmp") if top != roots[0]]
        tops = [top for top in roots if not set(archive.parents(top)) & set(roots)]
        members = chain.from_iterable(map(container.read, tops)) if container else stage.workspace()
        handover = Handover(exam.start, roots)
        tar = stack.enter_context(tempfile.SpooledTemporaryFile(MIB, dir=str(bench.scratch)))
        for piece in archive.pack(handover.carry(members)):
            tar.write(piece)
        yield Work(image, tuple(tops), tar, handover.withheld)


def run_check(bench: Bench, task: str, work: Work, cancelled: threading.Event) -> Check:
    """A failure of Docker gives a check with no reward, which is a named error and no zero."""
    own = bench.exams[task].task
    watch = Watch(own.check_timeout_sec, bench.plan.limits.output_mb * MIB, cancelled.is_set)
    reward_file = reward = None
    notes = [f"kept from the check, or put back as it was: {path!a}" for path in work.withheld[:20]]
    ran = Ran(None, None, 0, "", "")
    try:
        with _container(bench, task, work) as container:
            ran = process.run(container, watch)
            if ran.stopped or ran.code is None or ran.code in _SIGNALLED:
                # Code under test could write a reward and then kill the check.
                notes.append(f"the check was killed ({ran.stopped or ran.code}): no reward counts")
            else:
                reward_file, reward = _reward(container.read(_REWARDS))
    except EngineError as error:
        notes.append(error.message)
    return Check(
        at=datetime.now(UTC),
        scope=own.check_scope,
        code=ran.code,
        timed_out=ran.stopped == "timeout",
        reward_file=reward_file,
        reward=reward,
        output=tail(ran.stdout + ran.stderr, _KEPT_OUTPUT) + "".join(f"\n[{n}]" for n in notes),
    )


def tail(text: str, size: int) -> str:
    """Whole lines only, as half a secret would escape redaction."""
    return text if len(text) <= size else "[...]\n" + text[-size:].partition("\n")[2]


def _container(bench: Bench, task: str, work: Work, tries: int = _TRIES) -> Container:
    stage, exam = bench.stage(task), bench.exams[task]
    spec = stage.spec(["/tests/test.sh"], exam.task.check_env)
    folders = [archive.folder("/root", owner=0), archive.folder(HOME), archive.folder(_REWARDS)]
    try:
        with ExitStack() as on_failure:
            emptied = (*work.roots, "/tests", _REWARDS)
            container = bench.yard.create(spec._replace(image=work.image, emptied=emptied))
            on_failure.push(container)
            work.tar.seek(0)
            files = archive.chunks(work.tar), archive.load(exam.tests)
            container.put(hosts_file(), [stage.accounts], archive.pack(folders), *files)
            on_failure.pop_all()
            return container
    except EngineError:
        if tries == 1:
            raise
        # Nothing has run, and the work is paid for.
        return _container(bench, task, work, tries - 1)


def _reward(members: Iterable[Member]) -> tuple[str | None, str | None]:
    """The file's name and text. One that is too large has no text, and no other stands in."""
    wanted = {f"{_REWARDS}/{name}": name for name in _REWARD_FILES}
    texts = {}
    for info, content in members:
        if content and (name := wanted.get(info.name)):
            if info.size > MAX_REWARD_BYTES:
                return name, None
            texts[name] = content.read().decode(errors="replace")
    return next(((name, texts[name]) for name in _REWARD_FILES if name in texts), (None, None))
