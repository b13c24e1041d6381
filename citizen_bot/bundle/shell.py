"""Splitting a shell script into its simple commands, without running or expanding anything."""

import re
from dataclasses import dataclass, field

UNKNOWN = "\0"  # Stands in a word for a part that only the running shell knows, such as $DIR.
MAX_DEPTH = 20  # Of substitutions and subshells.

_BLANK = re.compile(r"(?:[ \t\r]|\\\n)*(?:#[^\n]*)?")
_REDIRECTION = re.compile(r"\d{0,9}(<<<|<<-?|&>>?|>>|>\||<>|[<>]&|[<>](?!\())")
_OPERATOR = re.compile(r";;&?|;&|&&|\|[|&]?|[;&()\n]")
_PLAIN = re.compile(r"""[^ \t\r\n;&|()<>'"`$\\]+""")
_IN_QUOTES = re.compile(r'[^"`$\\]+')
_SINGLE = re.compile(r"'([^']*)'")
_ESCAPED = re.compile(r"\$'(?:[^'\\]|\\.)*+'", re.DOTALL)
_BACKQUOTED = re.compile(r"`((?:[^`\\]|\\.)*+)`", re.DOTALL)
_VARIABLE = re.compile(r"\$(?:\w+|[@*#?$!-])?")
_KEYWORDS = {"!", "{", "}", "if", "then", "elif", "else", "fi", "while", "until", "do", "done"}


class ShellSyntaxError(ValueError):
    """The text is not a script that this module can follow."""


@dataclass
class Command:
    """One simple command. Its words have lost their quotes."""

    words: list[str] = field(default_factory=list)
    redirected: list[str] = field(default_factory=list)  # The files of < and >.
    documents: list[str] = field(default_factory=list)  # Its here-documents.


def commands(script: str, depth: int = 0) -> list[Command]:
    """Returns every simple command, those inside substitutions too.

    Raises:
        ShellSyntaxError: A quote or bracket is left open, or the nesting passes `MAX_DEPTH`.
    """
    parser = _Parser(script)
    parser.parse(depth, nested=False)
    return [command for command in parser.found if command.words or command.redirected]


class _Parser:
    def __init__(self, text: str) -> None:
        self.text, self.at = text, 0
        self.found: list[Command] = []
        self._awaited: list[tuple[Command, str, bool]] = []  # Here-documents of the current line.

    def parse(self, depth: int, *, nested: bool) -> None:
        """Reads to the end of the text or, if `nested`, past the closing parenthesis."""
        if depth > MAX_DEPTH:
            raise ShellSyntaxError("nested too deeply")
        command = self._begin()
        while self._skip_blanks():
            if self._sees("(("):
                self._skip_brackets("(", ")")
            elif redirection := self._take(_REDIRECTION):
                self._redirect(command, redirection[1], depth)
            elif operator := self._operator():
                if operator == ")" and nested:
                    return
                self._after(operator, depth)
                command = self._begin()
            else:
                self._add(command, self._word(depth), depth)
        if nested:
            raise ShellSyntaxError("unmatched (")

    def _after(self, operator: str, depth: int) -> None:
        if operator == ")":
            raise ShellSyntaxError("unmatched )")
        if operator == "(":
            self.parse(depth + 1, nested=True)
        elif operator.startswith((";;", ";&")):
            self._skip_case_pattern(depth)

    def _begin(self) -> Command:
        self.found.append(Command())
        return self.found[-1]

    def _add(self, command: Command, word: str, depth: int) -> None:
        if command.words or word not in _KEYWORDS:
            command.words.append(word)
        if command.words == ["[["]:
            # Inside, < and && compare and join, and start no redirection or command.
            while command.words[-1] != "]]" and self._skip_blanks():
                symbol = self._take(_REDIRECTION) or self._take(_OPERATOR)
                command.words.append(symbol[0] if symbol else self._word(depth))
        elif len(command.words) == 3 and command.words[::2] == ["case", "in"]:
            command.words.clear()
            self._skip_case_pattern(depth)
        elif word.endswith("=") and self._sees("("):  # The values of an array.
            self._skip_words_until(")", depth)

    def _skip_case_pattern(self, depth: int) -> None:
        self._skip_words_until("esac", depth)

    def _skip_words_until(self, end: str, depth: int) -> None:
        """Stops after `end` or a closing parenthesis, whichever comes first."""
        while self._skip_blanks() and (self._operator() or self._word(depth)) not in (end, ")"):
            pass

    def _redirect(self, command: Command, operator: str, depth: int) -> None:
        self._skip_blanks()
        target = self._word(depth)
        if operator in ("<<", "<<-"):
            self._awaited.append((command, target, operator == "<<-"))
        elif operator != "<<<":
            command.redirected.append(target)

    def _operator(self) -> str | None:
        operator = self._take(_OPERATOR)
        if operator and operator[0] == "\n":
            self._read_documents()
        return operator[0] if operator else None

    def _read_documents(self) -> None:
        for command, delimiter, indented in self._awaited:
            start = end = self.at
            while self.at < len(self.text):
                end = self.text.find("\n", self.at) + 1 or len(self.text)
                line, self.at = self.text[self.at : end].removesuffix("\n"), end
                if (line.lstrip("\t") if indented else line) == delimiter:
                    break
            command.documents.append(self.text[start:end])
        self._awaited.clear()

    def _word(self, depth: int) -> str:
        start, parts = self.at, []
        while True:
            if plain := self._take(_PLAIN):
                parts.append(plain[0])
            elif quoted := self._take(_SINGLE):
                parts.append(quoted[1])
            elif self._take(_ESCAPED):
                parts.append(UNKNOWN)
            elif self._sees('"'):
                parts.append(self._double_quoted(depth))
            elif self._sees("<(", ">("):
                parts.append(self._substitution(depth))
            elif self._sees("$", "`", "\\"):
                parts.append(self._special(depth))
            elif self.at == start or self._sees("'"):
                raise ShellSyntaxError("a word is missing, or a quote is left open")
            else:
                return "".join(parts)

    def _double_quoted(self, depth: int) -> str:
        self.at += 1
        parts = []
        while not self._sees('"'):
            if self.at >= len(self.text):
                raise ShellSyntaxError('unmatched "')
            plain = self._take(_IN_QUOTES)
            parts.append(plain[0] if plain else self._special(depth, quoted=True))
        self.at += 1
        return "".join(parts)

    def _special(self, depth: int, *, quoted: bool = False) -> str:
        """Reads what a backslash, dollar sign or backquote starts."""
        if self._sees("\\"):
            escaped = self.text[self.at + 1 : self.at + 2]
            self.at += 1 + len(escaped)
            stays = quoted and escaped not in '$`"\\\n'
            return "\\" + escaped if stays else escaped.strip("\n")
        if self._sees("$((", "${"):
            self.at += 1
            self._skip_brackets(*("()" if self._sees("(") else "{}"))
        elif self._sees("$("):
            return self._substitution(depth)
        elif backquoted := self._take(_BACKQUOTED):
            self.found += commands(backquoted[1], depth + 1)
        elif not self._take(_VARIABLE):
            raise ShellSyntaxError("unmatched `")
        return UNKNOWN

    def _substitution(self, depth: int) -> str:
        self.at += 2
        outer, self._awaited = self._awaited, []
        self.parse(depth + 1, nested=True)
        self._awaited = outer + self._awaited
        return UNKNOWN

    def _skip_brackets(self, opening: str, closing: str) -> None:
        level = 0
        for at in range(self.at, len(self.text)):
            level += (self.text[at] == opening) - (self.text[at] == closing)
            if not level:
                self.at = at + 1
                return
        raise ShellSyntaxError(f"unmatched {opening}")

    def _skip_blanks(self) -> bool:
        """Also skips a comment. Returns whether any text is left."""
        self._take(_BLANK)
        return self.at < len(self.text)

    def _sees(self, *starts: str) -> bool:
        return self.text.startswith(starts, self.at)

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self.text, self.at):
            self.at = match.end()
        return match
