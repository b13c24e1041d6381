import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from citizen_bot.core.errors import InputError
from citizen_bot.core.files import parse_json, read_json, write_atomically

SCALARS = st.none() | st.integers() | st.text() | st.floats(allow_nan=False, allow_infinity=False)


@given(st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner)))
def test_plain_json_reads_as_itself(value):
    assert parse_json(json.dumps(value), "x") == value


@pytest.mark.parametrize(
    ("data", "says"),
    [
        (b'{"a": 1, "a": 2}', "duplicate key 'a'"),
        (b"[NaN]", "non-finite"),
        (b"[1e999]", "non-finite"),
        (b"[" * 100_000, "nested too deeply"),
        (b'{\n"a": }', "line 2"),
        (b'{\n"caf\xe9": 1}', "x.json:2: not UTF-8"),
        (b" " * 200_001, "larger than the limit"),
    ],
    ids=range(7),
)
def test_bad_json_names_file_and_cause(tmp_path, data, says):
    (tmp_path / "x.json").write_bytes(data)
    with pytest.raises(InputError, match=r"x\.json") as caught:
        read_json(tmp_path / "x.json", 200_000)
    assert says in str(caught.value)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    write_atomically(tmp_path / "x", b"old")
    with pytest.raises(TypeError):
        write_atomically(tmp_path / "x", "not bytes")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("x", b"old")]
