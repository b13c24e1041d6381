"""manifests.json: what each arm adds to the image, as seen in a real container."""

from collections.abc import Iterable, Sequence
from typing import Literal

from citizen_bot.core.errors import CheckFailedError
from citizen_bot.core.hashing import canonical_digest
from citizen_bot.core.model import Digest, Model
from citizen_bot.plan import tree

_GATEWAY_NOW_AND_THEN = ("127.0.0.1:61801", "127.0.0.1:8080")


class File(Model):
    path: str  # In a source, below its top; in a container, absolute.
    kind: tree.FileKind
    content: Digest  # Of a file's bytes, or of a link's target.


class Installed(File):
    components: tuple[str, ...]  # Those it comes from. None, if nothing declared explains it.
    generated: bool = False  # Made from them by the agent's adapter, and not copied.


class ArmManifest(Model):
    agent: Digest | None  # Of the agent's files. None if the image holds the agent.
    components: dict[str, Digest]
    files: tuple[Installed, ...]  # Everything else that differs from the image.
    command: tuple[str, ...]  # With {instruction} in the prompt's place.
    variables: tuple[str, ...]  # Names only.

    @property
    def digest(self) -> str:
        """What each launch and row records. An optional field that is added later leaves it be."""
        value = self.model_dump(mode="json", exclude_defaults=True)
        value["files"] = [{"generated": False} | file for file in value["files"]]  # As in format 1.
        # The gateway's port is no part of an arm, so a run of format 1 resumes with the same arms.
        value["command"] = [word.replace(*_GATEWAY_NOW_AND_THEN) for word in self.command]
        return canonical_digest(value)


class TaskImage(Model):
    origin: Literal["plan", "docker_image", "dockerfile"]
    digest: Digest  # What each launch records: the plan's pin, or else the image's ID.
    workdir: str
    earlier: tuple[Digest, ...] = ()  # What it was before a resume built or pulled it again.


class Manifests(Model):
    agent: tuple[File, ...]  # The read-only volume that every trial shares.
    sources: dict[str, tuple[File, ...]]  # Each component's pinned files.
    arms: dict[str, ArmManifest]
    images: dict[str, TaskImage]  # By task. A shard has only its own tasks'.


def listing_digest(files: Iterable[File]) -> str:
    """The digest by which a plan pins these files."""
    return tree.listing_digest({file.path: (file.content, file.kind) for file in files})


def _arms_of(manifests: Manifests) -> object:
    return (
        manifests.agent,
        manifests.sources,
        {name: arm.digest for name, arm in manifests.arms.items()},
    )


def join_manifests(shards: Sequence[Manifests]) -> Manifests:
    """Of the shards of a run, or of a shard's starts in order."""
    first = shards[0]
    if any(_arms_of(shard) != _arms_of(first) for shard in shards):
        raise CheckFailedError("The shards built different arms. Join only shards of one run.")
    images: dict[str, TaskImage] = {}
    for task, image in (pair for shard in shards for pair in shard.images.items()):
        before = images.get(task, image)
        earlier = {*before.earlier, before.digest, *image.earlier} - {image.digest}
        images[task] = image.model_copy(update={"earlier": tuple(sorted(earlier))})
    return first.model_copy(update={"images": dict(sorted(images.items()))})
