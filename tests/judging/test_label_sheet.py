import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from citizen_bot.core.errors import InputError
from citizen_bot.judging.labelling import read_labels, sheet_bytes
from citizen_bot.judging.questions import JudgedAnswer

IDS = ["answer-1", "answer-2"]


def rows_of(answer):
    text = sheet_bytes("A rubric.", {IDS[0]: JudgedAnswer("A task.", answer)}).decode("utf-8-sig")
    return list(csv.reader(io.StringIO(text, newline="")))


@pytest.mark.parametrize("answer", ["=1+1", "+1", "- a list", "@SUM(A1)", " \t=1", "\r=1"])
def test_an_answer_is_never_a_formula(answer):
    assert rows_of(answer)[1] == [IDS[0], "", "A rubric.", "A task.", f"'{answer}"]


def test_a_long_answer_runs_on_in_cells_that_a_spreadsheet_can_hold():
    header, row = rows_of("a" * 16_000 + "=" + "b" * 20_000)
    assert header[4:] == ["answer", "answer (part 2)", "answer (part 3)"]
    assert "".join(row[4:]) == "a" * 16_000 + "'=" + "b" * 20_000


@given(st.lists(st.text(), min_size=2, max_size=2))
def test_labels_come_back_whatever_the_answers_hold(tmp_path_factory, answers):
    data = sheet_bytes(
        "id,label", {i: JudgedAnswer("A task.", a) for i, a in zip(IDS, answers, strict=True)}
    )
    path = tmp_path_factory.mktemp("sheet") / "labels.csv"
    path.write_bytes(data.replace(b'1","",', b'1","pass",', 1).replace(b'2","",', b'2","fail",', 1))
    assert read_labels(path, IDS) == {"answer-1": True, "answer-2": False}


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffid,label\r\nanswer-2,FAIL\r\nanswer-1, Pass \r\n",
        "My labels\n\nLabel;Notes;ID\nyes;sure;answer-1\n;;\nno;;ANSWER-2\n",
        "id\tlabel\nanswer-1\t1\nanswer-2\t0\nanswer-1\tTRUE\n",
    ],
)
def test_a_sheet_as_people_save_it(tmp_path, text):
    (path := tmp_path / "labels.csv").write_bytes(text.encode())
    assert read_labels(path, IDS) == {"answer-1": True, "answer-2": False}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("answer-1,pass\nanswer-2,\n", "labels.csv:3: answer-2 has no label"),
        ("answer-1,maybe\n", "labels.csv:2: answer-1 has the label 'maybe'"),
        ("answer-9,pass\n", "'answer-9' is no ID in this bundle's sample"),
        ("answer-1,pass\nanswer-1,fail\n", "labelled both pass and fail"),
        ("answer-1,pass\n", "1 of the 2 answers have no row, answer-2"),
    ],
)
def test_a_faulty_sheet_names_the_row(tmp_path, rows, message):
    (path := tmp_path / "labels.csv").write_text(f"id,label\n{rows}")
    with pytest.raises(InputError, match=message):
        read_labels(path, IDS)
