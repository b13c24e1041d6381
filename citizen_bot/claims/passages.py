"""The prose of a Markdown file, as a reader sees it: no code, no comments, links kept."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from html.parser import HTMLParser
from itertools import pairwise
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

MARKER = "(not a claim)"
_EXEMPTION = re.compile(r"[(\[]not\s+a\s+claim\b[^()\[\]]{0,80}[)\]]", re.IGNORECASE)
_ADDRESS = re.compile(r"https?://[^\s<>()]*[^\s<>().,;:!?]")
_FIGURE = re.compile(r"[-+−~$]*[\d.,]+ ?[%x×]")
_SENTENCE_END = re.compile(
    r"(?<!\bvs)(?<!\be\.g)(?<!\bi\.e)(?<!\bapprox)(?<!\bavg)[.!?]['\")]?\s+(?![(\[]not\s+a\s+claim)"
    r"|(?<=claim[)\]])\s+(?=[A-Z])",
)
_HTML_BLOCKS = frozenset({"p", "li", "tr", "div", "summary", "h1", "h2", "h3", "h4", "h5", "h6"})
_LONGEST_NAME = 120  # A longer cell is prose, and no name of its row or column.
_HTML_CODE = frozenset({"pre", "code", "script", "style"})


class _Parser(MarkdownIt):
    def normalizeLink(self, url: str) -> str:
        return url  # Nothing is rendered, and encoding addresses is a fifth of the time.


_PARSER = _Parser("commonmark").enable(["table", "strikethrough"])


@dataclass
class Passage:
    """A paragraph, list item, heading or table cell."""

    line: int
    text: str = ""  # With the source's line breaks, and with code in backticks.
    links: list[str] = field(default_factory=list)
    is_label: bool = False  # A heading or cell, which may rely on the links of its section.


class Sentence(NamedTuple):
    """One sentence of a passage, and the line on which it starts."""

    line: int
    text: str
    prose: str  # The same, with its code blanked out.

    @property
    def is_exempt(self) -> bool:
        return _EXEMPTION.search(self.prose) is not None


def sentences(passage: Passage) -> Iterator[Sentence]:
    """Yields the passage's sentences, each with its line, and its prose without inline code."""
    prose = re.sub(r"`[^`]*`", lambda code: "…" * len(code[0]), passage.text)
    ends = [found.end() for found in _SENTENCE_END.finditer(prose)]
    line = passage.line
    for start, end in pairwise([0, *ends, len(prose)]):
        text = passage.text[start:end]
        blank = text.count("\n", 0, len(text) - len(text.lstrip()))
        yield Sentence(line + blank, " ".join(text.split()), prose[start:end])
        line += text.count("\n")


class _Reader(HTMLParser):
    """Gathers passages from inline tokens and from raw HTML, which may be mixed."""

    def __init__(self, line: int) -> None:
        super().__init__()
        self._line, self._in_code = line, False
        self._words: list[str] = []
        self._open = Passage(line)
        self._done: list[Passage] = []

    def read(self, tokens: Sequence[Token]) -> list[Passage]:
        for token in tokens:
            self._token(token)
        self.close()
        self._end_passage()
        return self._done

    def _token(self, token: Token) -> None:
        if token.type in ("html_inline", "html_block"):
            self.feed(token.content)
        elif token.type == "link_open":
            self._open.links.append(str(token.attrs["href"]))
        elif token.type == "code_inline":
            self._code(token.content)
        elif token.type == "image":
            self._describe(token.content)
        else:
            self.handle_data("\n" if token.type.endswith("break") else token.content)

    def _code(self, code: str) -> None:
        code = code.replace("`", "'")
        self._words.append(code if _FIGURE.fullmatch(code) else f"`{code}`")

    def _describe(self, alt: str) -> None:
        """A badge can make a claim, but its description is not seen, so it exempts nothing."""
        self._words.append(_EXEMPTION.sub("", alt).replace("`", ""))

    def _end_passage(self) -> None:
        self._open.text = "".join(self._words)
        if self._open.text.strip() or self._open.links:
            self._done.append(self._open)
        self._words, self._open = [], Passage(self._line + self.getpos()[0] - 1)

    def handle_data(self, data: str) -> None:
        if self._in_code:
            self._code(data)
        else:
            self._open.links += _ADDRESS.findall(data)
            self._words.append(_ADDRESS.sub("…", data).replace("`", "'"))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = dict(attrs)
        self._in_code |= tag in _HTML_CODE
        if tag in _HTML_BLOCKS:
            self._end_passage()
        elif tag == "a":
            self._open.links.append(values.get("href") or "")
        elif tag in ("img", "br", "td", "th"):
            self._describe(values.get("alt") or " ")

    def handle_endtag(self, tag: str) -> None:
        self._in_code &= tag not in _HTML_CODE


def sections(markdown: str) -> list[list[Passage]]:
    """Returns the passages, grouped from each heading to the next."""
    found: list[list[Passage]] = [[]]
    tokens = iter(_PARSER.parse(markdown))
    for token in tokens:
        if token.type == "heading_open":
            found.append([_label(_read(next(tokens)))])
        elif token.type == "table_open":
            found[-1] += _table(tokens)
        elif token.type in ("inline", "html_block"):
            found[-1] += _read(token)
    return found


def _read(token: Token) -> list[Passage]:
    reader = _Reader(token.map[0] + 1 if token.map else 1)
    return reader.read([token] if token.children is None else token.children)


def _label(parts: Sequence[Passage]) -> Passage:
    return Passage(
        line=max((part.line for part in parts), default=1),
        text=" ".join(part.text for part in parts),
        links=[link for part in parts for link in part.links],
        is_label=True,
    )


def _table(tokens: Iterator[Token]) -> Iterator[Passage]:
    """Each cell with the names of its row and column, since "−30%" alone says nothing."""
    rows: list[list[list[Passage]]] = []
    while (token := next(tokens)).type != "table_close":
        if token.type == "tr_open":
            rows.append([])
        elif token.type == "inline":
            rows[-1].append(_read(token))
    header, *body = [[_label(cell) for cell in row] for row in rows]
    yield from header
    for name, *cells in body:
        links = _label([name, *cells]).links
        yield replace(name, links=links)
        for column, cell in zip(header[1:], cells, strict=True):
            names = [each for each in (name, column) if len(each.text) <= _LONGEST_NAME]
            yield replace(_label([*names, cell]), links=links)
