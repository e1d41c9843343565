"""How large a do-file may be, as typed and with its loops and macros written out."""

from dpplan.support.progress import Progress

MAX_DO_FILE_BYTES = 2_000_000
MAX_LINES = 20_000
MAX_NESTING = 20  # of blocks, and of macros within macros
MAX_PASSES = 5000  # of one loop
MAX_COMMANDS = 50_000
MAX_COMMAND_CHARACTERS = 65_000  # and so of a macro
MAX_EXPANDED_CHARACTERS = 10_000_000
MAX_MACRO_USES = 300_000
_MOST_TABLE_READINGS = 200
_MOST_CURLY_QUOTES = 1000


class OverLimitError(Exception):
    """Ends the import. An InputError within one line only passes that line over."""


def check_limit(count: float, most: int, what: str) -> None:
    if count > most:
        raise OverLimitError(f"more than {most:,} {what}")


def check_commands(count: int) -> None:
    check_limit(count, MAX_COMMANDS, "commands, with its loops written out")


class Allowance:
    """Counts the work that loops and macros multiply."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._commands = self._characters = self._macro_uses = self._quotes = self._readings = 0

    def command(self) -> None:
        self._commands += 1
        check_commands(self._commands)
        if self._commands % 200 == 0:
            self._progress(self._commands / MAX_COMMANDS)

    @staticmethod
    def within_one_command(length: int) -> None:
        check_limit(length, MAX_COMMAND_CHARACTERS, "characters in one command or macro")

    def text(self, length: int) -> None:
        self._characters += length
        self.within_one_command(length)
        check_limit(
            self._characters, MAX_EXPANDED_CHARACTERS, "characters, with its macros filled in"
        )

    def quotes_in(self, text: str) -> None:
        """Each opening curly quote is followed to its close, which may be the end of the text."""
        self._quotes += text.count("“") + text.count("‘") if len(text) > 1000 else 0
        check_limit(self._quotes, _MOST_CURLY_QUOTES, "curly quotes in very long commands")

    def table_reading(self) -> None:
        """Each applies the steps so far to the whole table."""
        self._readings += 1
        check_limit(self._readings, _MOST_TABLE_READINGS, "lists of a column's levels")

    def macro_use(self) -> None:
        self._macro_uses += 1
        check_limit(self._macro_uses, MAX_MACRO_USES, "uses of macros")
