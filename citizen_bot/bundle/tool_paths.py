"""The paths that a tool call opens, as opposed to the text that it carries.

Only known tools and programs count. When in doubt, a word is text.
"""

import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise, takewhile

from citizen_bot.bundle.record import ToolCall
from citizen_bot.bundle.shell import MAX_DEPTH, ShellSyntaxError, commands

# The tools of Claude Code, Codex and mini-swe-agent, and the APIs' predefined ones, in lower case.
# They are not in the adapters, because a stored bundle's rows are derived with them.
_FILE_TOOLS = re.compile(
    r"read|write|(?:multi|notebook)?edit|notebookread|glob|grep|ls|lsp|view_image|read_file"
    r"|list_dir|grep_files|str_replace_(?:editor|based_edit_tool)|apply_patch(?:_call)?"
)
_SHELL_TOOLS = re.compile(
    r"bash|monitor|(?:local_)?shell(?:_call|_command)?|exec_command|container\.exec"
)
_PATH_FIELDS = ("file_path", "filePath", "notebook_path", "dir_path", "path")
_FOLDER_FIELDS = ("workdir", "working_directory")
_PATCH_HEADER = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)", re.MULTILINE)

# Programs whose every operand is a path.
_OPENS_OPERANDS = re.compile(
    r"[bz]?cat|xzcat|tac|nl|head|tail|less|more|wc|od|xxd|hexdump|strings|base64|file|stat|du|tree"
    r"|ls|dir|cd|pushd|readlink|realpath|cp|mv|rm|rmdir|mkdir|touch|tee|install|rsync|truncate"
    r"|chmod|chown|diff|cmp|comm|sort|uniq|cut|paste|tar|zip|gzip|gunzip|(?:md5|sha\d+)sum"
    r"|patch|vim?|nano|pytest|py\.test"
)
# Programs whose first operand is a pattern or a script, unless an option gives that.
_PATTERN_FIRST = re.compile(r"[efz]?grep|rg|ag|sed|[gm]?awk|jq")
_SHELLS = re.compile(r"(?:ba|da|z|k)?sh")
# Programs that open their first operand, and pass it the rest as text.
_RUNS_FIRST = re.compile(r"python[\d.]*|node|ruby|perl|php|Rscript|source|\.|unzip|sqlite3")
_WRAPPERS = {"sudo", "env", "time", "timeout", "nohup", "nice", "exec", "command", "xargs", "uvx"}
_WRAPPER_WORD = re.compile(r"-.*|[\d.]+[smhd]?|\w+\+?=.*", re.DOTALL)
_ASSIGNMENT = re.compile(r"\w+\+?=")
# Options whose value, in the next word, is text.
_TEXT_OPTION = re.compile(
    r"--(?:exclude|include|ignore|deselect|filter|i?glob|label|hide|replace|transform)(?:-\w+)?"
)
_SHORT_TEXT_OPTIONS = {
    **dict.fromkeys(("grep", "egrep", "fgrep", "zgrep", "ag"), "ABCm"),
    **dict.fromkeys(("awk", "gawk", "mawk"), "Fv"),
    "rg": "ABCmgtTr",
    "ls": "I",
    "tree": "IP",
    "diff": "xIL",
    "rsync": "f",
    "pytest": "km",
}


def opened_paths(call: ToolCall) -> Iterator[str]:
    """Yields each path as it is written. One that is cut short or cannot be parsed yields none."""
    name = call.name.lower()
    try:
        given = json.loads(call.input)
    except (ValueError, RecursionError):
        return
    fields = given if isinstance(given, dict) else {"input": given}
    if _FILE_TOOLS.fullmatch(name):
        yield from _strings(*map(fields.get, _PATH_FIELDS))
        if name.startswith("apply_patch"):
            yield from _patched(_strings(fields.get("input"), fields.get("patch")))
    elif _SHELL_TOOLS.fullmatch(name):
        yield from _strings(*map(fields.get, _FOLDER_FIELDS))
        command, several = fields.get("command", fields.get("cmd")), fields.get("commands")
        if isinstance(command, list):
            yield from _of_command(_strings(*command), 0)
        for script in _strings(command, *(several if isinstance(several, list) else ())):
            yield from _of_script(script, 0)


def _strings(*values: object) -> list[str]:
    return [value for value in values if isinstance(value, str)]


def _patched(patches: Sequence[str]) -> list[str]:
    return [path.strip() for patch in patches for path in _PATCH_HEADER.findall(patch)]


def _of_script(script: str, depth: int) -> Iterator[str]:
    with suppress(ShellSyntaxError):
        for command in commands(script, depth):
            yield from command.redirected
            yield from _of_command(command.words, depth)
            if command.words[:1] == ["apply_patch"]:
                yield from _patched(command.documents)


def _of_command(words: Sequence[str], depth: int) -> Iterator[str]:
    words = _unwrapped(words)
    if not words or depth > MAX_DEPTH:
        return
    yield words[0]
    program, arguments = posixpath.basename(words[0]), words[1:]
    if _OPENS_OPERANDS.fullmatch(program):
        # After zip's -x or -i, every word is a pattern.
        listed = takewhile(lambda word: program != "zip" or word not in ("-x", "-i"), arguments)
        yield from _operands(program, list(listed))
    elif _PATTERN_FIRST.fullmatch(program):
        yield from _searched(program, arguments)
    elif _SHELLS.fullmatch(program) or _RUNS_FIRST.fullmatch(program):
        yield from _interpreted(program, arguments, depth)
    else:
        yield from _of_own_syntax(program, arguments)


def _of_own_syntax(program: str, arguments: Sequence[str]) -> Iterator[str]:
    """The paths of the programs that each place them in their own way."""
    if program == "find":
        places = [word for word in arguments if word not in ("-H", "-L", "-P")]
        yield from takewhile(lambda word: not word.startswith(("-", "(", "!")), places)
    elif program in ("test", "[", "[["):
        yield from (path for test, path in pairwise(arguments) if re.match(r"-[defrsxL]$", test))
    elif program in ("git", "make") and arguments[:1] == ["-C"]:
        yield from arguments[1:2]
    elif program == "git" and arguments[:1] in (["apply"], ["am"], ["clone"]):
        yield from _operands(program, arguments[1:])
    elif program == "dd":
        yield from (word[3:] for word in arguments if word.startswith(("if=", "of=")))
    elif program == "curl":
        yield from (word[7:] for word in arguments if word.startswith("file:///"))
    elif program == "for":  # The shell lists a folder to expand a wildcard.
        yield from (word for word in arguments[2:] if "*" in word)
    elif program == "apply_patch":
        yield from _patched(arguments)


def _unwrapped(words: Sequence[str]) -> list[str]:
    """The command itself, without assignments or the programs that only start it."""
    at, wrapped = 0, False
    while at < len(words):
        if words[at] in ("uv", "poetry") and list(words[at + 1 : at + 2]) == ["run"]:
            at, wrapped = at + 1, True
        elif words[at] in _WRAPPERS:
            wrapped = True
        elif not (_WRAPPER_WORD.fullmatch if wrapped else _ASSIGNMENT.match)(words[at]):
            break
        at += 1
    return list(words[at:])


def _operands(program: str, arguments: Sequence[str]) -> Iterator[str]:
    words = iter(arguments)
    for word in words:
        if word == "--":
            yield from words
        elif not word.startswith("-"):
            yield word
        elif _TEXT_OPTION.fullmatch(word) or (
            word[1:2] != "-" and word[-1] in _SHORT_TEXT_OPTIONS.get(program, "")
        ):
            next(words, None)


def _searched(program: str, arguments: Sequence[str]) -> Iterator[str]:
    """The files of a program such as grep or sed."""
    rest: list[str] = []
    patterns = 1
    words = iter(arguments)
    for word in words:
        if program == "jq":
            rest.append(word)
            patterns += 2 * word.startswith("--arg")
        elif re.fullmatch(r"-[a-zA-Z]*f|--file", word):
            yield next(words, "")
            patterns = 0
        elif re.fullmatch(r"-[a-zA-Z]*e|--regexp|--expression", word):
            next(words, None)
            patterns = 0
        else:
            rest.append(word)
    # An empty word is the suffix of BSD's `sed -i ''`.
    operands = [word for word in _operands(program, rest) if word or program != "sed"]
    yield from operands[patterns:]


def _interpreted(program: str, arguments: Sequence[str], depth: int) -> Iterator[str]:
    """The script that an interpreter opens. Code in another language than shell is text."""
    options = list(takewhile(lambda word: word.startswith("-"), arguments))
    rest = arguments[len(options) :]
    letters = "".join(option[1:] for option in options if option[1:2] != "-")
    if _SHELLS.fullmatch(program):
        if "c" in letters and rest:
            yield from _of_script(rest[0], depth + 1)
        elif "s" not in letters:
            yield from rest[:1]
    elif options[-1:] == ["-m"]:
        yield from _of_command(rest, depth + 1) if list(rest[:1]) == ["pytest"] else ()
    elif set(letters).isdisjoint("ceEpr") and {"-", "--eval", "--print"}.isdisjoint(options):
        yield from rest[:1]
