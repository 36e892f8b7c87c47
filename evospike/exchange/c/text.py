"""The spelling of C: literals, names, comments and blocks. Users' text passes only through here."""

import re
import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np

Lines = list[str]

WIDTH = 100
LARGEST = float(np.finfo(np.float32).max)

# Those of C and C++, and the lower-case macros of usual compilers and headers.
_RESERVED = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class compl complex
    concept const constexpr continue default delete do double else enum errno explicit export extern
    false float for friend goto i386 if inline int linux long mutable namespace new noexcept not
    not_eq nullptr operator or or_eq private protected public register requires restrict return
    short signed size_t sizeof static static_assert stderr stdin stdout struct switch template this
    thread_local throw true try typedef typeid typename typeof uint8_t uint16_t uint32_t union unix
    unsigned using virtual void volatile while xor xor_eq
"""


class Names:
    """Hands out identifiers that are legal and differ, as near to those wanted as can be."""

    def __init__(self, *taken: str) -> None:
        self._taken = {*_RESERVED.split(), *taken}

    def new(self, wanted: str) -> str:
        name = re.sub(r"[^a-z0-9_]", "x", wanted.lower())
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name


def literal(value: Any, kind: str = "float") -> str:
    """The shortest text that reads back as the same number of that C type."""
    if kind == "float":
        return f"{np.float32(value)!s}f"
    return repr(float(value)) if kind == "double" else str(int(value))


def unsigned(largest: int) -> str:
    """The narrowest type that holds the number."""
    return next(f"uint{bits}_t" for bits in (8, 16, 32, 64) if largest < 2**bits)


def string(text: str | bytes) -> str:
    """A literal in ASCII with the text's UTF-8 bytes, which may also stand in a comment."""
    data = text if isinstance(text, bytes) else text.encode(errors="backslashreplace")
    escaped = re.sub(rb'["\\]|(?<=\?)\?', rb"\\\g<0>", data)  # Two question marks begin a trigraph.
    # Unlike a hexadecimal escape, an octal one ends after three digits.
    plain = re.sub(rb"[^ -~]|(?<=\*)/|(?<=/)\*", lambda found: b"\\%03o" % found[0][0], escaped)
    return f'"{plain.decode()}"'


def comment(*paragraphs: str) -> Lines:
    """Each paragraph is wrapped, unless it is indented."""
    lines: Lines = []
    for paragraph in paragraphs:
        safe = re.sub(r"[^ -~\n]", lambda found: ascii(found[0])[1:-1], paragraph)
        safe = re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", safe)
        is_code = safe.startswith(" ")
        lines += ["", *(safe.splitlines() if is_code else _wrapped(safe, WIDTH - 10))]
    if len(lines) == 2:
        return [f"/* {lines[1]} */"]
    return [f"/* {lines[1]}", *(f" * {line}".rstrip() for line in lines[2:]), " */"]


def block(head: str, body: Iterable[str], end: str = "}") -> Lines:
    return [f"{head} {{", *(f"    {line}".rstrip() for line in body), end]


def loop(index: str, stop: Any, body: Iterable[str], start: Any = 0) -> Lines:
    return block(f"for (size_t {index} = {start}; {index} < {stop}; {index}++)", body)


def array(declaration: str, items: Iterable[str]) -> Lines:
    """A definition with these initial values, on one line if they fit."""
    items = list(items)
    if len(line := f"{declaration} = {{{', '.join(items)}}};") <= WIDTH:
        return [line]
    rows = [""]
    for item in items:
        if rows[-1] and len(rows[-1]) + len(item) > WIDTH - 5:
            rows.append("")
        rows[-1] += f"{item}, "
    return block(f"{declaration} =", rows, "};")


def flat_index(*axes: tuple[str, int]) -> str:
    """The place in a flat array, from the index and the size of each axis, the slowest first."""
    place = ""
    for index, size in axes:
        place = f"{times(place, size)} + {index}" if place else index
    return place


def times(expression: str, factor: int) -> str:
    if factor == 1:
        return expression
    return f"({expression}) * {factor}" if " " in expression else f"{expression} * {factor}"


def _wrapped(paragraph: str, width: int) -> Lines:
    return textwrap.wrap(paragraph, width, break_long_words=False, break_on_hyphens=False)
