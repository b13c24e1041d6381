"""The English of release notes: words for cost, tokens, pass rate and speed, and for amounts."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

Metric = Literal["cost", "tokens", "pass-rate", "speed"]
Change = Literal["less", "more", "better", "worse", "same"]

_BETWEEN = r"(?: [^ ,;]+){0,5}?"
_NOT_A_CREDENTIAL = "".join(
    f"(?<!{kind} )"
    for kind in (
        *("auth", "access", "refresh", "bearer", "csrf", "jwt", "github", "npm", "session"),
        *("expired", "design", "color", "colour", "theme", "max", "maximum", "authentication"),
    )
)

# How a quantity changes, in words that come before it ("cuts cost") and after it ("cost fell").
_MEASURING = """cut(?:s|ting)? reduc(?:e|es|ed|ing|tions?) lower(?:s|ed|ing)? decreas(?:e|es|ed|ing)
    slash(?:es|ed|ing)? shrinks? shav(?:e|es|ed|ing) halv(?:e|es|ed|ing) fewer """
_GROWING = "increas(?:e|es|ed|ing) boost(?:s|ed|ing)? doubl(?:es|ed|ing) tripl(?:es|ed|ing) "

_ENDS = r"(?!_(?!(?:than|per|on|and|but|with|while|to|for|now)\b)[a-z])"  # Not "more visible".

BENCHMARK_SCORE = (
    r"(?<![\w.])(?P<share>\d{1,3}(?:\.\d+)?) ?%? on (?:the )?[\w-]{0,20}(?:bench|eval)"
)

_ONES = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety", "hundred")
_WORDS = {
    **{word: value for value, word in enumerate(_ONES, 1)},
    **{word: 10 * value for value, word in enumerate(_TENS, 2)},
    "fifteen": 15,
}
_PARTS = {"half": 2, "fraction": 2, "third": 3, "quarter": 4, "fourth": 4, "fifth": 5, "tenth": 10}
_MULTIPLES = {"twice": 2, "doubl": 2, "tripl": 3, "quadrupl": 4, "order": 10, "orders": 100}
_UNITS = {"k": 1e3, "m": 1e6, "ms": 1e-3, "min": 60, "minute": 60, "h": 3600, "hour": 3600}

NUMBER = rf"(?<![\w.,])(?:\d{{1,15}}(?:[.,]\d{{1,9}}){{0,4}}|(?:{'|'.join(_WORDS)})(?:-\w+)?\b)"
_PERCENT = r" ?(?:%\+?|per ?cent\b)"
_UNIT = r" ?(?:%|(?:k|m|ms|s|secs?|seconds?|mins?|minutes?|h|hours?)\b)"
# In order: before and after; a figure or range; a factor; twice; a third; 1/3; $200.
_FORMS = (
    rf"(?:(?<=from )|(?=[^ ]{{1,20}}(?: \w{{1,9}})? ?(?:->|→)))~?\$?(?P<old>{NUMBER})"
    rf"(?P<old_unit>{_UNIT})?(?: \w+){{0,3}}? ?(?:to|->|→) ?(?:just |only |about |under |~)?"
    rf"\$?(?P<new>{NUMBER})(?P<new_unit>{_UNIT})?",
    rf"(?:(?=\d)(?P<weak>{NUMBER})(?:{_PERCENT}|x)?(?:-| to |(?<=%) - ))?(?P<number>{NUMBER})"
    r"(?:(?P<points>[ -]?(?:percentage[ -])?(?:points?|pts?|pp)\b)"
    rf"|(?P<percent>{_PERCENT})|(?P<times> ?x\b| times\b|[ -]?fold\b))",
    rf"(?:factor of |ratio of |\bx)(?P<factor>\d{{1,3}}(?:\.\d+)?|{NUMBER})\b",
    r"\b(?P<multiple>twice|doubl|tripl|quadrupl|orders?(?= of magnitude))\w*(?: of magnitude)?",
    rf"\b(?:(?P<parts>one|two|three|a)[ -](?P<part>{'|'.join(_PARTS)})s?|half|halv\w+)\b",
    r"(?<![\w/])(?P<top>\d)/(?P<bottom>[1-9]\d?)(?:th|rd)?\b",
    rf"(?P<absolute>[$€£] ?{NUMBER}|{NUMBER}"
    rf"(?:{_UNIT}|(?= (?:fewer |more )?(?:tokens|dollars|tasks|issues|problems))))",
)
_AMOUNT = re.compile("|".join(_FORMS))
# A share of something else: "on 80% of tasks", "95% interval", "100% test coverage".
_OTHER_BEFORE = re.compile(r"\b(?:on|in|for|across) (?:about |over )?$")
_OF_WORK = re.compile(r" (?:of (?!the (?:cost|price|tokens|time))|the (?:tasks|cases))")

_TO = (" to ", " to just ", " to only ", " to about ", " to under ")
_SHARE_AFTER = re.compile(r" (?:of|the|as)\b|[ -]price")


def any_of(words: str) -> str:
    """Returns a pattern for any of the words. An underscore stands for a space or a hyphen."""
    return "(?:" + "|".join(words.split()).replace("_", "[ -]") + ")"


class Quantity(NamedTuple):
    """A noun for a metric, such as "cost"."""

    pattern: str
    metric: Metric
    more_is_better: bool = False
    needs_amount: bool = False  # The word has other uses, so it is a claim only with a number.


class Comparative(NamedTuple):
    """A word that names both a metric and a direction, such as "cheaper"."""

    pattern: str
    metric: Metric
    better: bool
    needs_amount: bool = False


# Earlier entries win, so that "token costs" is a cost and "cost per token" no count of tokens.
QUANTITIES = (
    Quantity(
        any_of("""cost_of_pass (?:tokens?_)?(?:costs?|spend|spending|bills?)(?:_per_token)?
            expenses? (?<!raise_)money what_you_(?:pay|spend)"""),
        "cost",
    ),
    Quantity(any_of("prices? dollars"), "cost", needs_amount=True),
    Quantity(any_of("cost_(?:efficiency|effectiveness)"), "cost", more_is_better=True),
    Quantity(any_of("token_efficiency"), "tokens", more_is_better=True),
    Quantity(
        _NOT_A_CREDENTIAL
        + any_of("""(?:tokens?|context(?:_window)?)_(?:usage|use|consumption|overhead|footprint)
            token_(?:counts?|burn|waste) token(?=_(?:savings?|reductions?)) tokens"""),
        "tokens",
    ),
    Quantity(any_of("context(?!_window)(?:_size)? prompt(?:s|_size)"), "tokens", needs_amount=True),
    Quantity(
        any_of(
            "(?:pass|success|solve|resolve|resolution|completion)_?rates? pass@\\d+ task_success"
        ),
        "pass-rate",
        more_is_better=True,
    ),
    Quantity(any_of("accuracy success"), "pass-rate", more_is_better=True, needs_amount=True),
    Quantity(
        any_of("failure_rates? failed_(?:tasks|attempts|trials|runs) task_failures"), "pass-rate"
    ),
    Quantity(
        any_of("""latency latencies run_times? wall_(?:clock(?:_time)?|time)
            (?:response|execution|completion|task|agent|turnaround|solve)_times?
            time_(?:per_\\w+|to_(?:first|complet|solution|solve|finish|green|pass)\\w*)
            (?<=less_)time (?<=saves_)time"""),
        "speed",
    ),
    Quantity(any_of("time runtime duration"), "speed", needs_amount=True),
    Quantity(any_of("speed(?!_?ups?\\b) throughput"), "speed", more_is_better=True),
    Quantity(any_of("performance"), "speed", more_is_better=True, needs_amount=True),
)

_WORK = any_of("tasks problems issues bugs tickets instances challenges exercises")
_SOLVES = any_of("solv(?:e|es|ed|ing) pass(?:es|ed|ing)? resolv(?:es|ed) complet(?:es|ed)")
_SUCCEEDS = any_of("pass(?:es|ed|ing)? succeed(?:s|ed|ing)? solv(?:e|es|ed|ing) gets?_it_right")

COMPARATIVES = (
    Comparative(
        any_of("""cheaper less_(?:expensive|costly)
            (?:pays?|spends?)(?:_\\S+){0,3}?_less(?!_time|_tokens)
            cheapest_(?:release|version|agent|yet|ever)
            more_(?:cost_effective|cost_efficient|affordable|economical|cheaply)"""),
        "cost",
        better=True,
    ),
    Comparative(any_of("more_(?:expensive|costly) pricier costlier dearer"), "cost", better=False),
    Comparative(any_of("as_cheap"), "cost", better=True, needs_amount=True),
    Comparative(any_of("as_(?:expensive|costly)"), "cost", better=False, needs_amount=True),
    Comparative(any_of("more_token_efficient less_token_hungry"), "tokens", better=True),
    Comparative(
        any_of("""(?<!fail_)(?<!fails_)faster quicker speedier snappier more_quickly speed_?ups?
            fastest_(?:release|version|agent|yet|ever)
            (?:speeds|sped|speeding)_(?:\\w+_)?up accelerat(?:es|ed)"""),
        "speed",
        better=True,
    ),
    Comparative(any_of("slower slow_?downs? more_slowly slow(?:s|ed)_down"), "speed", better=False),
    Comparative(any_of("as_(?:fast|quick|quickly) sooner"), "speed", True, needs_amount=True),
    Comparative(
        any_of("as_(?:slow|long)(?!_as_(?:it|you|the))"), "speed", False, needs_amount=True
    ),
    Comparative(
        f"(?:{_SUCCEEDS}{_BETWEEN} more (?:often|reliably|frequently|consistently)"
        f"|{_SOLVES}{_BETWEEN} (?:more|as many)(?: of the)?(?: \\w+)? {_WORK}"
        f"|more {_WORK} (?:pass|succeed|(?:are )?(?:solved|resolved|passed|completed))"
        f"|fails?{_BETWEEN} less (?:often|frequently)|more likely to (?:pass|succeed|solve))",
        "pass-rate",
        better=True,
    ),
    Comparative(
        f"(?:{_SUCCEEDS}{_BETWEEN} less (?:often|reliably|frequently)"
        f"|{_SOLVES}{_BETWEEN} fewer(?: \\w+)? {_WORK})",
        "pass-rate",
        better=False,
    ),
    Comparative(f"{_SUCCEEDS}{_BETWEEN} as often", "pass-rate", better=True),
    Comparative(
        any_of("more_(?:accurate|reliable|successful) outperforms? beats"), "pass-rate", True, True
    ),
    Comparative(any_of("more_efficient"), "cost", better=True, needs_amount=True),
)

ALWAYS_MEASURES = any_of(_MEASURING + _GROWING)  # Unlike "drop" or "raise", whatever follows.
STORES = any_of("sav\\w+ drop\\w* trim\\w*")
_BETTER = any_of("improv(?:e|es|ed|ing|ements?) better")
_WORSE = any_of("worse(?:ns|ned)? regress(?:ed|ions?) degrad(?:e|es|ed|ing|ation)")
CHANGES_BEFORE: dict[Change, str] = {
    "less": any_of(
        _MEASURING
        + """less drop(?:s|ped|ping)? trim(?:s|med|ming)? sav(?:e|es|ed|ing|ings) smaller shorter
        shorten(?:s|ed)? (?:brings?|brought|drives?)_down loss losing sacrific(?:e|es|ing)
        hurt(?:s|ing)? minimi[sz]es eliminat(?:es|ed)(?=_\\d)"""
    ),
    "more": any_of(
        _GROWING
        + "rais(?:e|es|ed|ing) lift(?:s|ed)? higher greater more extra additional gains? jump"
    ),
    "better": _BETTER,
    "worse": _WORSE,
    "same": any_of("""same equal identical equivalent comparable similar unchanged
        maintain(?:s|ed|ing)? preserv(?:es|ing) match(?:es|ing) no_(?:change|impact|effect)"""),
}

CHANGES_AFTER: dict[Change, str] = {
    "less": any_of(f"""down lower less{_ENDS} fell falls? drop(?:s|ped)? cut
        reduc(?:ed|tions?) halve[sd] decreas(?:e|es|ed) shr[aiu]nks? savings? slashed lowered
        shorter smaller"""),
    "more": any_of(f"""up(?!_to) higher more{_ENDS} rose rises? grew grows
        increas(?:e|es|ed) jump(?:s|ed) climb(?:s|ed) doubl(?:es|ed) tripl(?:es|ed) boost(?:ed)?
        gains? raised"""),
    "better": _BETTER,
    "worse": _WORSE,
    "same": any_of("unchanged unaffected the_same identical equal flat steady holds held within"),
}
# What may stand between a word of change and its quantity, before it and after it.
MODIFIER = any_of("""the a your our its their you in of on off number amount average mean median
    total overall typical input output prompt completion api llm model inference agent(?:'s)? task
    claude code codex monthly daily end_to_end p\\d+ per_\\w+ \\w+ly much""")
LINKING = any_of("""is are was were has have been be will now goes go went gone comes came also you
    about roughly around nearly almost over at_least at_most up_to by \\w+ly much far stays? stayed
    remains? remained not no (?:did|does|do)(?:n't)? (?:per|vs\\.?)_\\S+
    (?:on|for|of)(?:_\\S+){1,3}? used spent consumed sent to half a_third
    (?:~?[\\d.]+_?|\\w+_)(?:%\\+?|x|times|pp|pts|(?:percentage_)?points?|per_?cent)""")

# After a quantity, these make it the name of a setting or a feature: "cost cap", "tokens field".
NOT_A_MEASURE = any_of("""caps? limits? ceilings? budgets? thresholds? tables? columns? fields?
    flags? options? settings? param(?:eter)?s? report(?:s|ing)? track(?:er|ing) estimat\\w+ charts?
    calculat\\w+ account(?:ing)? breakdowns? dashboards? display summary summaries metrics? logs?
    logging counters? counting alerts? warnings? formats? formatting data details? info\\w* files?
    visibility controls? attribution precision rounding docs documentation tests? handling errors?
    messages? labels? widgets? panels? views? graphs? stats statistics models? tiers? zones?
    dependenc\\w+ support checks? histograms? buckets? measurements? guardrails? bounds? factor
    machines? runners? platforms? hardware networks? connections? disks? variants?""")

SOLVED_SHARE = (
    f"{_SOLVES}{_BETWEEN} (?P<share>\\d{{1,3}}(?:\\.\\d+)?) ?% of(?: [^ ,;]+){{0,3}}? {_WORK}"
)


class Amount(NamedTuple):
    """`change` is a part taken off or added; `multiple` is the new value over the old."""

    kind: Literal["change", "points", "times", "multiple", "absolute"]
    value: float
    start: int
    end: int
    weak_end: float | None = None  # Of a range such as "10–30%".
    points: float | None = None  # Between two percentages.


def parse_number(text: str) -> float:
    """Returns the value of a number in digits or in words, such as 1,200 or twenty-five."""
    if text[0].isalpha():
        return float(sum(_WORDS.get(word, 0) for word in text.split("-")))
    # A comma before three digits separates thousands; any other is a decimal comma.
    digits = re.sub(r",(?=\d{3}(?!\d))", "", text).replace(",", ".")
    return float(".".join(digits.split(".")[:2]))


def find_amounts(text: str) -> Iterator[Amount]:
    """Yields every amount in normalised text, in order."""
    for found in _AMOUNT.finditer(text):
        before = " " + text[max(0, found.start() - 20) : found.start()]
        is_part_of_the_work = _OTHER_BEFORE.search(before) and _OF_WORK.match(text, found.end())
        if not is_part_of_the_work and not _OTHER_AFTER.match(text, found.end()):
            yield _amount(found, before)


_OTHER_AFTER = re.compile(
    r" (?:(?:test|code|line|branch) )?" + any_of("interval ci confidence coverage") + r"\b"
)


def _amount(found: re.Match[str], before: str) -> Amount:
    span = found.span()
    if found["old"]:
        return _before_and_after(found)
    if found["absolute"]:
        return Amount("absolute", 0, *span)
    if found["multiple"] or found["factor"]:
        return Amount(
            "times", _MULTIPLES.get(found["multiple"]) or parse_number(found["factor"]), *span
        )
    weak = parse_number(found["weak"]) if found["weak"] else None
    if found["times"]:
        return Amount("times", parse_number(found["number"]), *span, weak)
    if found["points"]:
        return Amount("points", parse_number(found["number"]) / 100, *span, weak and weak / 100)
    part = _part(found)
    # "To 30%" may be what is left or, as in "close to 90%", what is saved: whichever says more.
    is_left = _SHARE_AFTER.match(found.string, found.end()) or (before.endswith(_TO) and part < 0.5)
    is_share = is_left and not (found[0].startswith("halv") or before.endswith((" by ", " up to ")))
    return Amount("multiple" if is_share else "change", part, *span, weak and weak / 100)


def _part(found: re.Match[str]) -> float:
    if found["percent"]:
        return parse_number(found["number"]) / 100
    if found["top"]:
        return int(found["top"]) / int(found["bottom"])
    return _WORDS.get(found["parts"], 1) / _PARTS[found["part"] or "half"]


def _before_and_after(found: re.Match[str]) -> Amount:
    new_unit = (found["new_unit"] or "").strip()
    old_unit = (found["old_unit"] or new_unit).strip()
    old, new = (
        parse_number(found[name]) * _UNITS.get(unit, _UNITS.get(unit.removesuffix("s"), 1))
        for name, unit in (("old", old_unit), ("new", new_unit))
    )
    if not old:
        return Amount("absolute", 0, *found.span())
    points = (new - old) / 100 if new_unit == "%" else None
    return Amount("multiple", new / old, *found.span(), points=points)
