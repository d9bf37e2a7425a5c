"""The values in a JSON document, in JSON Lines, or in several of either that were joined."""

import re
from typing import Any

from pydantic_core import from_json

from loadsel.errors import InputError

_UNJOINED = re.compile(r"[/}\]](?:/|\s*[{\[])")
_STRING_COMMENT_OR_GAP = re.compile(r'("(?:[^"\\\n]|\\.)*+")|//.*|([}\]])(?=(?:\s|//.*)*+[{\[])')
_HALF_A_CHARACTER = re.compile(r"\\(?:(\\|u[dD][89abAB]..\\u[dD][c-fC-F]..)|u[dD][89a-fA-F]..)")


def is_json(text: str) -> bool:
    return bool(re.match(r'(?:\s|//.*\n)*(\{\s*["}]|\[\s*([\[{\]]|([\d.]+|"[^"\n]*")\s*,))', text))


def json_values(text: str) -> list[Any]:
    try:
        values: list[Any] = from_json(_as_one_list(text))
    except ValueError as error:
        cause, _, place = str(error).rpartition(" at ")
        raise InputError(
            f"{place.partition(' column')[0]} is not valid JSON ({cause}); correct or remove it"
        ) from None
    return values


def _as_one_list(text: str) -> str:
    """The text with commas between its values and no comments. Each line keeps its number."""
    text = text.replace("}\n{", "},\n{")
    if _UNJOINED.search(text):
        text = _STRING_COMMENT_OR_GAP.sub(
            lambda found: found[1] or (f"{found[2]}," if found[2] else ""), text
        )
    # A name that was cut to length may end in half an emoji.
    text = _HALF_A_CHARACTER.sub(lambda found: found[0] if found[1] else "?", text)
    return "[" + text.rstrip(", \t\n") + "]"
