"""The options of explainers and of reasons: keywords in Python, keys of a job, and flags."""

from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    GetPydanticSchema,
    ValidationError,
    field_validator,
)
from pydantic_core import core_schema

from daskshap.errors import InputError, suggestion

SampledName = Literal["sampling", "surrogate", "kernelshap", "permutation"]
MethodName = Literal["auto", "treeshap", "quadrashap", "linear", "deep", "exact", SampledName]
SAMPLED: tuple[str, ...] = get_args(SampledName)
Label = str | bool | int | float


class Section(BaseModel):
    """Settings that refuse what they do not know, with one plain message."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def setting(default: Any, description: str, **limits: Any) -> Any:
    """A key. Its description serves `--help`, the manual, the docstrings and the JSON Schema."""
    return Field(default, description=description, **limits)


def shaped(pattern: str, advice: str) -> GetPydanticSchema:
    """For text that must match a pattern. Its error gives the advice, since few can read those."""
    text = core_schema.str_schema(pattern=f"^{pattern}$")
    advised = core_schema.custom_error_schema(text, "shape", custom_error_message=advice)
    return GetPydanticSchema(lambda *_: advised)


class Options(Section):
    method: MethodName = setting(
        "auto", "How values are computed. `auto` takes the fastest exact method that fits."
    )
    scale: Literal["raw", "response", "loss"] = setting(
        "raw", "What the values add up to: the margin, the probability or rate, or the loss."
    )
    precision: Literal["float64", "float32"] = setting(
        "float64", "`float32` halves the size of the values, and makes trees up to twice as fast."
    )
    samples: int | None = setting(
        None,
        "The most coalitions per row. For `sampling` each is one model call, and by default it "
        "takes as many as it needs, up to 4,096. `kernelshap` and `permutation` call the model "
        "for each background row, and take 2048 + 2 × players.",
        gt=0,
        le=2**22,
    )
    seed: int = setting(0, "The seed of everything that is sampled.", ge=0, lt=2**63)
    nodes: int | None = setting(
        None, "Quadrature nodes of `quadrashap`. By default they follow `tolerance`.", gt=0, le=5000
    )
    tolerance: float | None = setting(
        None,
        "The error to reach, in output units. It is 1e-10 for kernel machines. A sampled method "
        "stops once all standard errors are below it.",
        gt=0,
    )
    threads: int | None = setting(
        None, "Threads of an in-memory call. The default is all cores, or one for a function.", gt=0
    )
    groups: dict[str, list[str | int]] = setting(
        {}, "Columns that get one value together, under the group's name."
    )
    outputs: list[Label] | None = setting(
        None,
        "The classes or targets to explain, by name or position; by default all.",
        min_length=1,
    )
    unseen: Literal["missing", "error"] = setting(
        "missing", "Whether a category that the model never saw is a missing value or an error."
    )
    categories: dict[str, list[Label]] = setting(
        {}, "Each column's labels in training order, for a model that lacks them."
    )
    missing: float | None = setting(
        None,
        "The number that stands for a missing value. `nan` says that there is none.",
        allow_inf_nan=True,
    )
    offset: str | Literal[False] | None = setting(
        None, "A column that is added to the margin. `false` says that there is none."
    )
    integers: list[str] | None = setting(
        None, "The columns that held integers when Spark's `Imputer` was fitted; `[]` for none."
    )
    background_rows: int | None = setting(
        None, "Use a seeded, uniform sample of this many background rows.", gt=0
    )
    background_clusters: int | None = setting(
        None,
        "Summarise the background by this many weighted rows, the nearest to k-means centres.",
        gt=0,
    )
    background_weights: str | None = setting(
        None, "The background's column of weights. `Explainer` also takes an array."
    )
    max_features: int | None = setting(
        None, "With `kernelshap`, keep only this many of each row's largest values.", gt=0
    )
    loss: Literal["squared", "log", "logit"] = setting(
        "squared",
        "The loss of a function, or of a PyTorch or ONNX network. Use `log` if it returns "
        "probabilities, and `logit` if it returns log-odds or class margins.",
    )
    memory_mb: int = setting(
        256,
        "The memory for a background's counts and for batches of model calls. Counts that do not "
        "fit are made anew for each batch.",
        gt=0,
    )

    @field_validator("offset", mode="before")
    @classmethod
    def _false_as_typed(cls, offset: Any) -> Any:
        return False if offset == "false" else offset  # on the command line


class Reasons(Section):
    top: int = setting(4, "How many reasons each row gets.", gt=0, le=100)
    direction: Literal["up", "down", "both"] = setting(
        "both", "Give what raised the output, what lowered it, or both by size."
    )
    only: bool = setting(False, "Leave out the `phi_` and `stderr_` columns.")
    names: dict[str, str] = setting({}, "What a reason says in place of a feature's name.")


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
        for inner in (field.annotation, *get_args(field.annotation)):
            if isinstance(inner, type) and issubclass(inner, BaseModel):
                found += keys(inner, f"{prefix}{name}.")
    return found


def kinds_of(field: Any) -> list[Any]:
    """The types that a key may have, without their validators."""

    def alternatives(kind: Any) -> list[Any]:
        if get_origin(kind) is Annotated:
            return alternatives(get_args(kind)[0])
        if get_origin(kind) in (Union, UnionType):
            return [each for inner in get_args(kind) for each in alternatives(inner)]
        return [] if kind is NoneType else [kind]

    return alternatives(field.annotation)


def choices_of(field: Any) -> tuple[Any, ...]:
    """The words that a key may be, if it takes only some."""
    kinds = kinds_of(field)
    listed = (get_args(kind) for kind in kinds if get_origin(kind) is Literal)
    return () if str in kinds else next(listed, ())


def meaning_of(field: Any) -> str:
    """A key's description, with its choices."""
    choices = ", ".join(f"`{each}`" for each in choices_of(field))
    return f"{field.description} It is one of {choices}." if choices else str(field.description)


def documented(kind: type[BaseModel]) -> str:
    """The keys with their defaults, meanings and choices, as lines of a docstring's section."""
    lines = []
    for name, field in kind.model_fields.items():
        default = f" ({field.default!r})" if field.default not in (None, {}) else ""
        lines.append(f"    {name}{default}: {meaning_of(field)}")
    return "\n".join(lines)
