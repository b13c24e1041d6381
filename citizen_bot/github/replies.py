"""The parts of GitHub's replies and events that we read."""

from pydantic import AwareDatetime, BaseModel, ConfigDict

from citizen_bot.core.model import Commit


class Reply(BaseModel):
    """Unlike our own files, a reply may hold fields that we do not know."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Repository(Reply):
    full_name: str


class Branch(Reply):
    ref: str
    sha: Commit
    repo: Repository | None  # None once a fork is deleted.


class Label(Reply):
    name: str


class Pull(Reply):
    number: int
    html_url: str
    state: str
    title: str
    body: str | None
    labels: tuple[Label, ...]
    merged_at: AwareDatetime | None
    base: Branch
    head: Branch


class User(Reply):
    login: str


class Comment(Reply):
    id: int
    user: User | None
    body: str = ""


class Run(Reply):
    id: int
    path: str
    status: str | None
    head_branch: str | None
    head_sha: Commit
    run_started_at: AwareDatetime


class Step(Reply):
    name: str
    conclusion: str | None


class Job(Reply):
    name: str
    conclusion: str | None
    runner_name: str | None
    steps: tuple[Step, ...] = ()
