"""Editing a copy of a bundle as a forger would, and covering the traces."""

import gzip
import json
import shutil
from contextlib import contextmanager

from citizen_bot.bundle.record_reader import record_name
from citizen_bot.run.assemble import write_derived, write_index

DERIVED = ("rows.jsonl", "figures.json", "report.md")


def _lines(values):
    return "".join(json.dumps(value, separators=(",", ":")) + "\n" for value in values).encode()


class Entries(list):
    def of(self, kind):
        return [entry for entry in self if entry["type"] == kind]

    def first(self, kind):
        return self.of(kind)[0]

    def drop(self, kind, index=0):
        self.remove(self.of(kind)[index])


class Forger:
    def __init__(self, bundle, folder):
        self.path = shutil.copytree(bundle, folder / bundle.name)

    def position(self, **fields):
        """Of the first row with these values."""
        rows = map(json.loads, (self.path / "rows.jsonl").read_text().splitlines())
        return next(row["position"] for row in rows if fields.items() <= row.items())

    def file(self, position):
        return self.path / record_name(position)

    def replace(self, name, old, new):
        text = (self.path / name).read_text()
        assert old in text
        (self.path / name).write_text(text.replace(old, new))

    def append(self, name, text):
        with (self.path / name).open("a") as file:
            file.write(text)

    @contextmanager
    def json(self, name):
        value = json.loads((self.path / name).read_text())
        yield value
        (self.path / name).write_text(json.dumps(value))

    @contextmanager
    def rows(self):
        rows = list(map(json.loads, (self.path / "rows.jsonl").read_text().splitlines()))
        yield rows
        (self.path / "rows.jsonl").write_bytes(_lines(rows))

    @contextmanager
    def record(self, position, recount=True):
        """With `recount`, the finish is made to agree with the edited entries."""
        data = gzip.decompress(self.file(position).read_bytes())
        entries = Entries(map(json.loads, data.splitlines()))
        yield entries
        if recount:
            entries[-1].update(entries=len(entries) - 1, bytes=len(_lines(entries[:-1])))
        self.file(position).write_bytes(gzip.compress(_lines(entries)))

    def repair_hashes(self):
        write_index(self.path)

    def derive_again(self):
        for name in DERIVED:
            (self.path / name).unlink()
        write_derived(self.path)
        self.repair_hashes()


def put(target, keys, value):
    *parents, last = [int(key) if key.lstrip("-").isdigit() else key for key in keys.split("/")]
    for key in parents:
        target = target[key]
    if value is ...:
        del target[last]
    else:
        target[last] = value


def in_json(name, keys, value):
    """`keys` are joined by slashes. The value `...` removes the key."""

    def edit(forger):
        with forger.json(name) as document:
            put(document, keys, value)

    return edit


def figure(keys, value):
    return in_json("figures.json", f"analysis/{keys}", value)


def in_rows(change):
    def edit(forger):
        with forger.rows() as rows:
            change(rows)

    return edit


def in_row(keys, value, **where):
    return in_rows(
        lambda rows: put(next(r for r in rows if where.items() <= r.items()), keys, value)
    )


def in_record(change, recount=True, **where):
    def edit(forger):
        with forger.record(forger.position(**where), recount) as entries:
            change(entries)

    return edit


def in_entry(kind, keys, value, **where):
    return in_record(lambda entries: put(entries.first(kind), keys, value), **where)


def text(name, old, new):
    return lambda forger: forger.replace(name, old, new)


def appended(name, more):
    return lambda forger: forger.append(name, more)


def record_bytes(change):
    return lambda forger: forger.file(1).write_bytes(change(forger.file(1).read_bytes()))


def unpacked(change):
    return record_bytes(lambda data: gzip.compress(change(gzip.decompress(data))))


def both(*edits):
    return lambda forger: [edit(forger) for edit in edits]
