"""JSON from a bundle: nothing that two readers could take differently, or that cannot be shown."""

import json
import re
from typing import Any

from citizen_bot.core.errors import InputError
from citizen_bot.core.files import parse_json

_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def strict_json(text: str, name: object) -> Any:
    value = parse_json(text, name)
    if _SURROGATE.search(text):
        try:
            json.dumps(value, ensure_ascii=False).encode()
        except (UnicodeEncodeError, RecursionError):
            raise InputError(f"{name}: it holds half of a Unicode surrogate pair.") from None
    return value
