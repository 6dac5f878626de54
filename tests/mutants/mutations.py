"""Finds the small changes that can be made to a kernel's source, and puts them in a seeded order.

clang-format puts spaces around binary operators and nowhere else, so patterns can tell `a < b` from `pack<Bits>`.
"""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

Edit = tuple[int, int, str]  # the start and end of the text to replace, and its replacement

COMPARISONS = {"<": "<=", "<=": "<", ">": ">=", ">=": ">", "==": "!=", "!=": "=="}
OPERATORS = {"+": "-", "-": "+", "*": "+", "/": "*", "%": "/", "+=": "=", "-=": "+=", "<<": ">>", ">>": "<<"}
NARROWER = {"int64_t": "int32_t", "uint64_t": "uint32_t", "double": "float"}
ORDERING = re.compile(r" [<>]=? ")

# The sites of these kinds are so few that an even draw would leave them out.
WEIGHTS = {"barrier": 8, "bound": 2}

NOT_CODE = re.compile(
    r"""//[^\n]*
      | "(?:\\.|[^"\\\n])*"
      | ^\#if[^\n]*(?:__CUDA|GPU_(?!EMULATED)).*?^\#(?:else|endif)
      | ^\#(?:\\\n|[^\n])*
      | ^static\ double\ burn\(.*?^}
      | \bstatic_assert\([^\n]*
      | \bLAUNCH_BOUNDS\([^\n]*?\)(?=\ \w+\(|$)""",
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)


@dataclass(frozen=True)
class Mutant:
    name: str  # stays the same when other lines are edited
    path: str
    line: int
    kind: str
    edit: Edit
    change: str  # the line, with the edit shown as [[before => after]]

    def apply(self, source: str) -> str:
        start, end, replacement = self.edit
        return source[:start] + replacement + source[end:]


def code_of(source: str) -> str:
    """Blanks out what cannot change a result on the host, and keeps every position."""
    return NOT_CODE.sub(lambda found: re.sub(r"[^\n]", " ", found[0]), source)


def arguments_at(code: str, opening: int) -> list[tuple[int, int]]:
    """The start and end of each argument in the parentheses that open there."""
    spans = []
    start = opening + 1
    depth = 0
    for at in range(opening, len(code)):
        if code[at] in "([{":
            depth += 1
        elif code[at] in ")]}":
            depth -= 1
        if depth == 0:
            break
        if depth == 1 and code[at] == ",":
            spans.append((start, at))
            start = at + 1
    return [*spans, (start, at)]


def swaps(code: str, table: dict[str, str]) -> Iterator[Edit]:
    for found in re.finditer(r"(?<=\S )[-+*/%<>=!]+(?=\s)", code):
        if found[0] in table:
            yield found.start(), found.end(), table[found[0]]


def comparisons(code: str) -> Iterator[Edit]:
    return swaps(code, COMPARISONS)


def constants(code: str) -> Iterator[Edit]:
    """An integer, or the exponent of a hexadecimal float, is off by one."""
    integer = r"(?<![\w.])(?<!p-)(0x[0-9a-f]+|\d+)(?=U?(?![\w.]))"
    exponent = r"\b0x[0-9a-f.]+p-?(\d+)"
    for pattern in integer, exponent:
        for found in re.finditer(pattern, code):
            value = int(found[1], 0)
            spell = hex if found[1].startswith("0x") else str
            yield found.start(1), found.end(1), spell(value + 1)
            if value > 0:
                yield found.start(1), found.end(1), spell(value - 1)


def indices(code: str) -> Iterator[Edit]:
    """An arithmetic operator is another, or a stride is taken to be 1."""
    yield from swaps(code, OPERATORS)
    for found in re.finditer(r" \* (?:\w+(?:\.|->))*\w*(?:stride|step|pitch)\w*(?:\[\w+\]|\.\w+)*(?![\w(\[.])", code):
        yield found.start(), found.end(), ""


def casts(code: str) -> Iterator[Edit]:
    """A cast or a variable has half its bits."""
    for found in re.finditer(r"\b(?:u?int64_t|double)\b(?! \*)", code):
        yield found.start(), found.end(), NARROWER[found[0]]


def barriers(code: str) -> Iterator[Edit]:
    for found in re.finditer(r"__syncthreads\(\)", code):
        yield found.start(), found.end(), "(void)0"


def bounds(code: str) -> Iterator[Edit]:
    """A guard lets everything through, or a clamp gives one of its arguments."""
    for found in re.finditer(r"\bif \(", code):
        start, end = found.end(), arguments_at(code, found.end() - 1)[-1][1]
        if ORDERING.search(code[start:end]):
            leaves = re.match(r"\)\s+(return|continue|break)\b", code[end:])
            yield start, end, "false" if leaves else "true"
    for found in re.finditer(r"(?:= |return |\()([\w.>\[\]-]+ [<>]=? [\w.>\[\]-]+) \? ", code):
        yield found.start(1), found.end(1), "true"
    for found in re.finditer(r"\b(?:smaller|at_most|std::min|std::max)(?:<\w+>)?\(", code):
        arguments = arguments_at(code, found.end() - 1)
        for start, end in arguments:
            yield found.start(), arguments[-1][1] + 1, f"({code[start:end].strip()})"


KINDS: dict[str, Callable[[str], Iterator[Edit]]] = {
    "comparison": comparisons,
    "constant": constants,
    "index": indices,
    "cast": casts,
    "barrier": barriers,
    "bound": bounds,
}


def mutants_of(path: str, source: str) -> list[Mutant]:
    code = code_of(source)
    mutants = []
    seen: Counter[str] = Counter()
    for kind, find in KINDS.items():
        for start, end, replacement in find(code):
            before = source[:start].rpartition("\n")[2]
            after = source[end:].partition("\n")[0]
            change = " ".join(f"{before}[[{source[start:end]} => {replacement}]]{after}".split())
            seen[change] += 1
            name = hashlib.sha256(f"{path} {change} {seen[change]}".encode()).hexdigest()[:8]
            line = source.count("\n", 0, start) + 1
            mutants.append(Mutant(name, path, line, kind, (start, end, replacement), change))
    return mutants


def shuffled(mutants: list[Mutant], seed: int) -> list[Mutant]:
    """A weighted shuffle: each mutant arrives after an exponential wait, which only its name and the seed fix."""

    def wait(mutant: Mutant) -> float:
        bits = hashlib.sha256(f"{seed} {mutant.name}".encode()).digest()[:6]
        uniform = (int.from_bytes(bits, "big") + 1) / 2**48
        return -math.log(uniform) / WEIGHTS.get(mutant.kind, 1)

    return sorted(mutants, key=wait)
