"""Options. Users give one flat set of names, in Python, TOML or `--set`; each part declares its own as `Options`."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import msgspec

from thawrec.errors import InputError, unknown

Count = Annotated[int, msgspec.Meta(ge=1)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e9)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]


class Options(msgspec.Struct, frozen=True, kw_only=True):
    """A typed group of options. Text is converted to each field's type, so `--set` needs no parser of its own."""

    @classmethod
    def pick(cls, values: Mapping[str, Any]) -> Self:
        """The options among `values` that belong to this group, checked."""
        try:
            own = {name: value for name, value in values.items() if name in cls.__struct_fields__}
            return msgspec.convert(own, cls, strict=False)
        except msgspec.ValidationError as error:
            raise cls._invalid(error, values) from None

    @classmethod
    def _invalid(cls, error: msgspec.ValidationError, values: Mapping[str, Any]) -> InputError:
        problem, _, place = str(error).partition(" - at `$.")
        for field in msgspec.inspect.type_info(cls).fields:  # type: ignore[attr-defined]
            if place == f"{field.name}`" and isinstance(field.type, msgspec.inspect.LiteralType):
                return unknown(field.name, values[field.name], map(str, field.type.values))
        return InputError(f"Option {place.rstrip('`')}: {problem}." if place else problem)

    def to_dict(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self))


class FitOptions(Options, frozen=True, kw_only=True):
    """What every model shares."""

    model: str = "thaw"
    preset: Literal["fast", "balanced", "best"] = "balanced"
    target: str | None = None
    encoder: str = "minilm"
    seed: Annotated[int, msgspec.Meta(ge=0, lt=2**32)] = 0
    threads: Count | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    index: Literal["auto", "exact", "approximate"] = "auto"


class ClusterOptions(Options, frozen=True, kw_only=True):
    """Where a fit runs. A saved model doesn't record it."""

    ray: str | None = None


def check_names(values: Iterable[str], *groups: type[Options]) -> None:
    valid = sorted({name for group in groups for name in group.__struct_fields__})
    for name in values:
        if name not in valid:
            raise unknown("option", name, valid)


def read_toml(path: str | Path) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Can't read the options in {path}: {error}") from None


def read_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """`NAME=VALUE` texts as options. `NAME.KEY=VALUE` fills a table, as it does in TOML."""
    values: dict[str, Any] = {}
    for assignment in assignments:
        path, equals, value = assignment.partition("=")
        name, dot, key = path.strip().partition(".")
        if not equals:
            raise InputError(f"--set takes NAME=VALUE, not {assignment!r}.")
        if name in values and isinstance(values[name], dict) != bool(dot):
            raise InputError(f"--set gives {name} both as a whole and by key.")
        values[name] = values.get(name, {}) | {key: value} if dot else value
    return values
