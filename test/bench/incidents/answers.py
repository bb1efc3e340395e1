"""What a diagnosis must say of a fault: its cause, and what the culprit line must mention."""

import re
from dataclasses import dataclass
from typing import Optional

VERDICTS = ("healthy", "not_database")


@dataclass
class Answer:
    """`culprit` maps each thing to be mentioned to a regular expression that finds it."""

    cause: str
    culprit: dict[str, str]

    def missing(self, culprit: Optional[str]) -> list[str]:
        """The things that a culprit line fails to mention."""
        line = " ".join((culprit or "").split())
        return [thing for thing, pattern in self.culprit.items()
                if not re.search(pattern, line, re.IGNORECASE)]

    def matches(self, cause: str, culprit: Optional[str]) -> bool:
        return cause == self.cause and not self.missing(culprit)


def answer(cause: str, **culprit: str) -> Answer:
    return Answer(cause, culprit)


def named(*alternatives: object) -> str:
    """Any of these as a whole word, so that pid 12 is not found in 3120."""
    return "|".join(rf"(?<!\w){re.escape(str(name))}(?!\w)" for name in alternatives)


def query(*alternatives: str) -> str:
    """The first two words of any of these statements, which normalisation leaves alone."""
    starts = (re.match(r"\w+\s+\w+", statement.strip()) for statement in alternatives)
    return "|".join(re.escape(" ".join(start[0].split())) for start in starts if start)
