"""What every kind of plan shares: loading, validation, versioning and editing."""

import pkgutil
import tomllib
from collections.abc import Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self

import tomli_w
from pydantic import BaseModel, ConfigDict, PrivateAttr, ValidationError

from dpplan.plan.fields import Text
from dpplan.plan.refusals import refusal
from dpplan.support.errors import InputError
from dpplan.support.progress import Progress, silent
from dpplan.support.saving import write_file

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1
MAX_PLAN_BYTES = 2_000_000

# TOML has no end mark and every key has a default, so a file cut at a line's end is still a plan.
# Saved files are recognised by these exact words.
_FIRST_LINE = '# Saved by dpplan. A whole file also has an "End of plan" line.'
_LAST_LINE = "# End of plan. Keep this line when you edit the file."


class Kind(NamedTuple):
    """Where a kind of plan is defined and run, each as "module:name"."""

    plan: str
    runner: str


# Filled in by dpplan/__init__.py, the one place that knows every kind.
KINDS: dict[str, Kind] = {}

# True while a plan with a folder is read, and so are the plans inside it. Such a plan comes from
# this machine's own user, and not by link or upload, so it may load the plug-ins that it names.
reading_own_plan = ContextVar("reading_own_plan", default=False)

# "privacy.epsilon", or a tuple where a part may itself hold a dot: ("effects", "a.b").
Key = str | tuple[str, ...]


class AnyResult(Protocol):
    """What running a plan of any kind gives."""

    @property
    def summary(self) -> "pd.DataFrame":
        """The table that `dpplan run --csv` prints."""

    def describe(self) -> str:
        """The answer in plain words, with a readable table, for the terminal."""


def key_parts(key: Key) -> tuple[str, ...]:
    return tuple(key.split(".")) if isinstance(key, str) else key


def _copied(value: Any) -> Any:
    """A plan's other values can't change, and this is many times as fast as `copy.deepcopy`."""
    if type(value) is dict:
        return {key: _copied(each) for key, each in value.items()}
    return list(map(_copied, value)) if type(value) is list else value


def changed(values: Mapping[str, Any], changes: Mapping[Any, Any]) -> dict[str, Any]:
    """A copy of nested `values` with each key set. None removes a key, restoring its default."""
    result: dict[str, Any] = _copied(dict(values))
    for key, value in changes.items():
        *sections, name = key_parts(key)
        holder = result
        for section in sections:
            holder = holder.get(section, {}) if value is None else holder.setdefault(section, {})
            if not isinstance(holder, dict):
                raise InputError(f"{section} is a value, so it has no key {name}.")
        if value is None:
            holder.pop(name, None)
        else:
            holder[name] = _copied(value)
    return result


def value_at(values: Mapping[str, Any], key: Key, default: Any = None) -> Any:
    value: Any = values
    for part in key_parts(key):
        if part not in value:
            return default
        value = value[part]
    return value


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested sections as dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        nested = isinstance(value, Mapping)
        flat |= flattened(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[tuple[str, ...], Any]:
    """The fewest changes that turn `old` into `new`."""
    found: dict[tuple[str, ...], Any] = {}
    for name in dict.fromkeys([*old, *new]):
        before, after = old.get(name), new.get(name)
        if isinstance(before, Mapping) and isinstance(after, Mapping):
            found |= {(name, *key): value for key, value in differences(before, after).items()}
        elif before != after:
            found[(name,)] = after
    return found


def _is_cut_short(content: str | bytes) -> bool:
    """Whether this starts as a saved plan does, and lacks the last line of one."""
    text = content if isinstance(content, str) else content.decode("utf-8-sig", errors="replace")
    if text.startswith(_FIRST_LINE):
        return _LAST_LINE not in map(str.strip, text.split("\n"))
    return _FIRST_LINE.startswith(text) and bool(text.strip("# "))


def read_toml(text: str | bytes, what: str) -> dict[str, Any]:
    """`what` is the kind of file, as in "plan"."""
    if len(text) > MAX_PLAN_BYTES:
        raise InputError(f"A {what} may be at most {MAX_PLAN_BYTES // 10**6} MB. Is this data?")
    try:
        return tomllib.loads(text if isinstance(text, str) else text.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"The {what} is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"The {what} is not valid TOML: {error}. Is it a {what} file?") from None


class Section(BaseModel):
    """A part of a plan. A check across keys raises ValueError with a whole sentence."""

    model_config = ConfigDict(frozen=True, extra="forbid", validate_default=True)


class Plan(Section):
    """An immutable, validated description of one piece of work."""

    format: int = FORMAT
    kind: str
    title: Text = ""

    # Set only for a plan from this machine's own user. Without it no file is ever opened.
    _folder: Path | None = PrivateAttr(default=None)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any], *, folder: Path | str | None = None) -> Self:
        """Validate `values`. Files that the plan names are read only if `folder` is given."""
        version = values.get("format", FORMAT)
        if type(version) is not int or version != FORMAT:
            raise InputError(
                f"format = {version!r} is not allowed: this dpplan reads format {FORMAT}. "
                "A plan with a later format needs a later dpplan."
            )
        own_kind = "regression" if cls is Plan else cls.model_fields["kind"].default
        kind = values.get("kind", own_kind)
        if not isinstance(kind, str) or kind not in KINDS:
            raise InputError(f"kind = {kind!r} is not allowed: use one of {', '.join(KINDS)}.")
        if cls is not Plan and kind != own_kind:
            raise InputError(f'This plan has kind = "{kind}", but a {own_kind} plan is needed.')
        model: type[Self] = pkgutil.resolve_name(KINDS[kind].plan)
        earlier = reading_own_plan.set(folder is not None or reading_own_plan.get())
        try:
            plan = model.model_validate(model._with_files_read(dict(values), folder))
        except ValidationError as error:
            raise refusal(error, model) from None
        finally:
            reading_own_plan.reset(earlier)
        plan._folder = None if folder is None else Path(folder).resolve()
        return plan

    @classmethod
    def _with_files_read(cls, values: dict[str, Any], folder: Path | str | None) -> dict[str, Any]:
        """With the values of any file that a plan holds whole, in place of its name."""
        return values

    @classmethod
    def from_part(cls, values: Mapping[str, Any], subject: str) -> Self:
        """A plan inside another. It is read as its own file would be, with the same messages."""
        try:
            return cls.from_dict(values)
        except InputError as error:
            raise InputError(f"{subject} has a fault. {error}") from None

    @classmethod
    def from_toml(cls, text: str | bytes, *, folder: Path | str | None = None) -> Self:
        if len(text) <= MAX_PLAN_BYTES and _is_cut_short(text):
            raise InputError(
                'This saved plan is cut short: its "End of plan" line is missing. Download or copy '
                "it again. If you shortened it yourself, delete its first line too."
            )
        return cls.from_dict(read_toml(text, "plan"), folder=folder)

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Read a plan file. Files that it names are relative to it."""
        path = Path(path)
        try:
            with path.open("rb") as file:
                content = file.read(MAX_PLAN_BYTES + 1)
        except OSError as error:
            raise InputError(f"Can't read the plan {path}: {error.strerror}.") from None
        return cls.from_toml(content, folder=path.parent)

    def to_dict(self) -> dict[str, Any]:
        """Every setting, defaults too, so that a later change of a default can't alter it."""
        return self.model_dump(mode="json", exclude_none=True)

    def to_toml(self) -> str:
        return f"{_FIRST_LINE}\n{tomli_w.dumps(self.to_dict())}\n{_LAST_LINE}\n"

    def save(self, path: Path | str) -> None:
        """If the write fails, a file that was already at `path` stays as it was."""
        write_file(Path(path), self.to_toml().encode())

    def with_changes(self, changes: Mapping[Any, Any]) -> Self:
        """A validated copy, as in `plan.with_changes({"privacy.epsilon": 2})`."""
        return self.from_dict(changed(self.to_dict(), changes), folder=self._folder)

    @property
    def folder(self) -> Path | None:
        """Where the plan's files are. None for a plan that came by link or upload."""
        return self._folder

    @property
    def holds_answers_from_a_file(self) -> bool:
        """Such figures stay out of links, which get passed on unread."""
        return False

    def run(self, *, progress: Progress = silent, **tables: "pd.DataFrame | None") -> Any:
        """Do the work. `data=` stands in for the plan's table, and `views=` for its page views."""
        return pkgutil.resolve_name(KINDS[self.kind].runner)(self, progress=progress, **tables)
