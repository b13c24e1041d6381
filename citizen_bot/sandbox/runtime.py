"""The supervisor's own Python, copied out of the small image so that it runs in any other image."""

from importlib import resources
from pathlib import Path

from citizen_bot.core.files import cache_dir, write_atomically
from citizen_bot.core.hashing import canonical_digest
from citizen_bot.sandbox import archive
from citizen_bot.sandbox.containers import ContainerManager, ContainerSpec
from citizen_bot.sandbox.engine import EngineError

RUNTIME_DIR = "/opt/citizen/runtime"
_MAIN = "import sys, citizen_bot.sandbox.supervisor as s; s.main(*sys.argv[1:])"
# Through its own loader and libraries, since the image may have another libc or none.
SUPERVISOR = (
    *(f"{RUNTIME_DIR}/loader", "--library-path", f"{RUNTIME_DIR}/lib"),
    *(f"{RUNTIME_DIR}/supervisor", "-X", "utf8", "-c", _MAIN),
)
SUPERVISOR_ENV = {"LC_ALL": "C", "LD_PRELOAD": "", "LD_AUDIT": ""}  # Whatever the image sets.

# Runs in the small image. It imports the supervisor, then copies all that this has loaded.
_COPY = f"""
import sys
sys.path.insert(0, "/source")
import citizen_bot.sandbox.supervisor
loaded = dict(sys.modules)
mapped = {{line.split()[-1] for line in open("/proc/self/maps") if ".so" in line}}

import importlib.util, marshal, pathlib
top = pathlib.Path({RUNTIME_DIR!r})

def write(name, data):
    (top / name).parent.mkdir(parents=True, exist_ok=True)
    (top / name).write_bytes(data)
    (top / name).chmod(0o755)

for name, module in loaded.items():
    spec = getattr(module, "__spec__", None)
    if spec and spec.has_location and spec.origin in mapped:
        write("modules/" + name + ".so", pathlib.Path(spec.origin).read_bytes())
        mapped.remove(spec.origin)
    elif spec and spec.has_location and spec.name == name:
        file = name.replace(".", "/") + ("/__init__" if spec.submodule_search_locations else "")
        code = marshal.dumps(spec.loader.get_code(name))
        write("modules/" + file + ".pyc", importlib.util.MAGIC_NUMBER + bytes(12) + code)
for library in map(pathlib.Path, mapped):
    if library.name.startswith("ld-"):
        write("loader", library.read_bytes())
    for alias in library.parent.iterdir():
        if alias.resolve() == library:
            write("lib/" + alias.name, library.read_bytes())
write("supervisor", pathlib.Path(sys.executable).read_bytes())
write("supervisor._pth", b"modules")
"""


def install_runtime(containers: ContainerManager, image_id: str) -> str:
    """Fills a volume with the supervisor and its interpreter, and returns the volume's name.

    `image_id` is that of the small Python image.
    """
    volume = containers.volume()
    spec = ContainerSpec(image_id, volumes={RUNTIME_DIR: volume}, read_only_volumes=False)
    filler = containers.create(spec)
    filler.put(archive.load(_runtime_archive(containers, image_id)))
    containers.remove_later(filler)
    return volume


def _runtime_archive(containers: ContainerManager, image_id: str) -> Path:
    package = resources.files(__package__)
    sources = {
        "citizen_bot/__init__.py": "",
        "citizen_bot/sandbox/__init__.py": "",
        **{
            f"citizen_bot/sandbox/{name}": package.joinpath(name).read_text("utf-8")
            for name in ("supervisor.py", "tunnel.py")
        },
    }
    kept = cache_dir() / "runtimes" / f"{canonical_digest([image_id, sources, _COPY])[-24:]}.tar"
    if kept.exists():
        return kept
    with containers.create(ContainerSpec(image_id, ["python3", "-I", "-S", "-c", _COPY])) as copier:
        files = (archive.file(f"/source/{name}", text.encode()) for name, text in sources.items())
        copier.put(archive.pack(files))
        streams = copier.attach()
        copier.start()
        complaint = b"".join(data for _, data in streams).decode(errors="replace")
        streams.close()
        members = list(copier.read(f"{RUNTIME_DIR}/supervisor._pth"))
        if not members:
            raise EngineError(f"The supervisor could not be made: {complaint[-500:]}")
        write_atomically(kept, b"".join(archive.pack(copier.read(RUNTIME_DIR))))
    return kept
