"""Which language a text is in. Everything that differs between the two follows from this choice.

Stata is translated into R before anything is worked out, so there is one evaluator. What stays
apart is how the parser binds operators, and how an interaction's cells are coded.
"""

import re
from collections.abc import Collection
from enum import Enum

QUOTED = r'"[^"]*"|\'[^\']*\'|`[^`]*`|[“‘][^”’]*[”’]'
# The Stata commands that fit a model that can be planned.
ESTIMATION = (
    r"(?:reg(?:r|re|res|ress)?|areg|xtreg|reghdfe|ivreg(?:ress|2|hdfe)?|xtivreg|logit?|logistic"
    r"|prob(?:i|it)?|poisson|glm)"
)
# Stata's missing values: . and .a to .z.
MISSING_VALUE = r"\.[a-z]?"

_STATA_COMMENT = re.compile(
    r'"[^"\n]*"|(?P<comment>/\*.*?\*/|///[^\n]*\n?|(?<!\S)//[^\n]*|^[ \t]*(?:\. )?\*[^\n]*)',
    re.DOTALL | re.MULTILINE,
)
_ESTIMATION_LINE = re.compile(rf"^[ \t]*(?:\. )?{ESTIMATION}[ \t]+\w", re.MULTILINE)
_R_CALL = re.compile(r"[\s>]*[\w.:]+\s*(?:<-|(?:=\s*[\w.:]+)?\()")


class Dialect(Enum):
    R = "R"
    STATA = "Stata"

    @classmethod
    def of_model(cls, text: str) -> "Dialect":
        """A formula has a ~ before any `if`. Stata has it after, where it means "not"."""
        bare = re.sub(QUOTED, "q", without_stata_comments(text))
        if _ESTIMATION_LINE.search(bare):
            return cls.STATA
        has_tilde = "~" in re.split(r"\sif\b", re.sub(r"(?m)^\s*#.*", "", bare))[0]
        return cls.R if has_tilde or _R_CALL.match(bare) or len(bare.split()) < 2 else cls.STATA

    @classmethod
    def of_filter(cls, text: str, columns: Collection[str] = ()) -> "Dialect":
        """R, unless it starts with `if` or names one of Stata's missing values."""
        bare = re.sub(QUOTED, "q", text)
        missing = re.findall(rf"(?<![\w.$]){MISSING_VALUE}(?![\w.])", bare)
        is_stata = re.match(r"\s*if(?![\w.])", bare) or any(each not in columns for each in missing)
        return cls.STATA if is_stata else cls.R


def without_stata_comments(text: str) -> str:
    """A comment that spans the end of a line joins it to the next, as /// does."""
    return _STATA_COMMENT.sub(lambda match: " " if match["comment"] else match[0], text)


def single_spaced(text: str) -> str:
    """Quoted text keeps its own spaces."""
    return re.sub(rf"({QUOTED})|\s+", lambda match: match[1] or " ", text).strip()
