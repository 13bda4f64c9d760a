"""The options of explainers and of reasons: keywords in Python, keys of a job, and flags."""

from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from daskshap.errors import InputError, suggestion

MethodName = Literal[
    "auto", "treeshap", "quadrashap", "kernelshap", "permutation", "exact", "linear", "deep"
]
Label = str | bool | int | float


class Section(BaseModel):
    """Settings that refuse what they do not know, with one plain message."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Options(Section):
    method: MethodName = Field("auto", description="auto takes an exact method if one fits.")
    scale: Literal["raw", "response", "loss"] = Field(
        "raw", description="The quantity that the values add up to."
    )
    precision: Literal["float64", "float32"] = Field("float64", description="Of the values.")
    samples: int | None = Field(
        None, gt=0, le=2**22, description="Coalitions per row, for sampled methods."
    )
    seed: int = Field(0, ge=0, lt=2**63, description="Of everything that is sampled.")
    nodes: int | None = Field(None, gt=0, le=5000, description="Quadrature nodes of quadrashap.")
    tolerance: float | None = Field(None, gt=0, description="The error to reach, in output units.")
    threads: int | None = Field(None, gt=0, description="Threads of an in-memory call.")
    groups: dict[str, list[str | int]] = Field({}, description="Columns that play as one.")
    outputs: list[Label] | None = Field(
        None, min_length=1, description="Classes or targets to explain."
    )
    unseen: Literal["missing", "error"] = Field(
        "missing", description="What a category that the model never saw is."
    )
    categories: dict[str, list[Label]] = Field(
        {}, description="Labels in training order, if the model lacks them."
    )
    missing: float | None = Field(
        None, allow_inf_nan=True, description="The number that stands for a missing value."
    )
    offset: str | None = Field(None, description="A column that is added to the margin.")
    background_rows: int | None = Field(None, gt=0, description="Sample this many background rows.")
    background_clusters: int | None = Field(
        None, gt=0, description="Summarise the background by this many rows."
    )
    background_weights: str | None = Field(None, description="The background's column of weights.")
    max_features: int | None = Field(
        None, gt=0, description="Keep only each row's largest values (kernelshap)."
    )
    loss: Literal["squared", "log"] = Field(
        "squared", description="The loss of a model that is a plain function."
    )
    memory_mb: int = Field(256, gt=0, description="Budget of background tables and of model calls.")


class Reasons(Section):
    top: int = Field(4, gt=0, le=100, description="How many reasons each row gets.")
    direction: Literal["up", "down", "both"] = Field(
        "both", description="What raised the output, what lowered it, or both by size."
    )
    only: bool = Field(False, description="Leave out the phi_ columns.")
    names: dict[str, str] = Field(
        {}, description="What a reason says in place of a feature's name."
    )


Settings = TypeVar("Settings", bound=BaseModel)


def validated(kind: type[Settings], given: Any) -> Settings:
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        raise described(kind, error) from None


def described(kind: type[BaseModel], error: ValidationError) -> InputError:
    # A misspelt key also leaves the right one missing; the misspelling is the cause.
    fault = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    known = dict(keys(kind))
    path = [str(part) for part in fault["loc"] if not isinstance(part, int)]
    key = ".".join(path)
    if fault["type"] == "extra_forbidden":
        elsewhere = [each for each in known if each.rpartition(".")[2] == path[-1]]
        hint = f" Did you mean {elsewhere[0]!r}?" if elsewhere else suggestion(key, known)
        return InputError(f"unknown key {key!r}.{hint}")
    if fault["type"] == "missing":
        return InputError(
            f"the key {key + '.path' if key + '.path' in known else key!r} is required."
        )
    while path and ".".join(path) not in known:
        path.pop()
    if fault["type"] == "value_error":
        return InputError(": ".join(filter(None, [".".join(path), str(fault["ctx"]["error"])])))
    given = "wrong" if "://" in repr(fault["input"]) else repr(fault["input"])  # URLs may be secret
    return InputError(f"{'.'.join(path)} is {given}. {fault['msg']}.")


def keys(kind: type[BaseModel], prefix: str = "") -> list[tuple[str, Any]]:
    """Every dotted key of a schema, with its field."""
    found = []
    for name, field in kind.model_fields.items():
        found.append((prefix + name, field))
        for inner in (field.annotation, *getattr(field.annotation, "__args__", ())):
            if isinstance(inner, type) and issubclass(inner, BaseModel):
                found += keys(inner, f"{prefix}{name}.")
    return found


def documented(kind: type[BaseModel]) -> str:
    """The keys with their defaults, choices and meanings, for a docstring."""
    lines = []
    for name, field in kind.model_fields.items():
        choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
        among = f" One of {', '.join(map(repr, choices))}." if choices else ""
        lines += [f"{name} = {field.default!r}", f"    {field.description}{among}"]
    return "\n".join(lines)
