"""Load a model from a file, telling its library by the content."""

import io
import re
from collections.abc import Callable
from importlib import import_module
from typing import Any

import fsspec

from daskshap.errors import InputError, first_line, listing, naming
from daskshap.models.importers import importer_of
from daskshap.models.sources.source import Source
from daskshap.retries import retried

_TORCH_ENTRY = re.compile(
    rb"/(data|extra|models|archive_format|serialized_)"
)  # first in its archive
_PICKLES = (".pkl", ".pickle", ".joblib")
# Parts of supported models that skops does not trust by itself.
_PLAIN_PARTS = {
    "collections.OrderedDict",
    "functools.partial",
    "numpy.dtype",
    "scipy._lib.array_api_compat.numpy._aliases.asarray",  # which SciPy 1.17 keeps in a spline
    "scipy.interpolate._bsplines.BSpline",
    "scipy.interpolate._bsplines._BSpline",
    "scipy.sparse._csr.csr_matrix",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.tree._tree.Tree",
    "sklearn.utils._bunch.Bunch",
    "sklearn.utils.validation.check_array",
}
_PLAIN_FAMILIES = (
    r"catboost\.core\.CatBoost(Classifier|Regressor|Ranker)?",
    r"sklearn\.feature_selection\._\w+\.(chi2|[fr]_regression|f_classif|mutual_info_\w+)",
    r"imblearn\.(combine|ensemble|over_sampling|pipeline|under_sampling)(\._\w+|\.base)*\.[A-Z]\w+",
    r"lightgbm\.(basic\.Booster|sklearn\.LGBM\w+)",
    r"sklearn\.(gaussian_process\.kernels|neural_network\._stochastic_optimizers)\.[A-Z]\w+",
    r"sklearn\.(calibration|metrics\._scorer)\._[A-Z]\w+",
    r"sklearn\.(metrics\._dist_metrics|model_selection\._split)\.[A-Z]\w+",
    r"sklearn\.metrics\._(classification|ranking|regression)\.\w+_(score|loss|error)",
    r"sklearn\.utils\._metadata_requests\.(Method)?MetadataRequest",
    r"xgboost\.(core\.Booster|sklearn\.XGB\w+)",
)


def open_file(path: str, allow_pickle: bool) -> Source:
    def beside(name: str) -> bytes:
        return _read("".join([*path.rpartition("/")[:2], name]))

    content = _read(path)
    with naming(path):
        return Source(load_model(path, content, allow_pickle, beside), content)


def refuse_pickle(what: str) -> InputError:
    return InputError(
        f"{what} runs code when it is loaded. If you trust it, set allow_pickle "
        "(--allow-pickle); otherwise save the model in its library's own format."
    )


@retried
def _read(path: str) -> bytes:
    try:
        with fsspec.open(path, "rb", expand=False) as file:
            return bytes(file.read())
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        reason = error.strerror or "No such file"
        raise InputError(f"cannot read the model {path}: {reason}. Check its path.") from None


def load_model(
    name: str, content: bytes, allow_pickle: bool, beside: Callable[[str], bytes]
) -> Any:
    """`beside` reads another file of its folder."""
    library = _library(name, content)
    if library == "joblib" and not allow_pickle:
        raise refuse_pickle("a pickle")
    if library == "torch" and not allow_pickle:
        raise InputError(
            "a PyTorch file can run code when it is loaded. If you trust it, set allow_pickle "
            "(--allow-pickle); otherwise have it exported to ONNX."
        )
    try:
        if library == "onnx":
            return importer_of(library).load(content, beside)
        return _load(library, content, allow_pickle)
    except InputError:
        raise
    except ImportError as error:
        raise InputError(f"loading it needs the package {error.name}. Install that.") from None
    except Exception as error:
        reason = first_line(error).rpartition(".cc:")[2].lstrip("0123456789: ")
        raise InputError(
            f"this is not a whole {library} model ({reason}). Save the model again, or "
            f"upgrade {library} if a newer release saved it."
        ) from None


def _library(path: str, content: bytes) -> str:
    start = content[:200].removeprefix(b"\xef\xbb\xbf").lstrip()
    if start.startswith(b"{"):
        catboost = b'"features_info"' in content and b'"learner"' not in content
        return "catboost" if catboost else "xgboost"
    if start.startswith(b"PK") and _TORCH_ENTRY.search(start):
        return "torch"
    marks = {
        b"\x08": "onnx",
        b"tree": "lightgbm",
        b"CBM": "catboost",
        b"PK": "skops",
        b"\x80": "joblib",
    }
    found = next((library for mark, library in marks.items() if start.startswith(mark)), None)
    if found is None and not any(suffix in path.rpartition("/")[2] for suffix in _PICKLES):
        raise InputError(
            "this is not a model file that daskshap knows. Use XGBoost's .json or .ubj, LightGBM's "
            ".txt, CatBoost's .cbm or .json, PyTorch's .pt2, or an .onnx, .skops, pickle "
            "or joblib file."
        )
    return found or "joblib"


def _load(library: str, content: bytes, allow_pickle: bool) -> Any:
    if library == "joblib":
        return import_module("joblib").load(io.BytesIO(content))
    if library == "skops":
        skops = import_module("skops.io")
        types = skops.get_untrusted_types(data=content)
        foreign = [name for name in types if not _is_plain_part(name)]
        if foreign and not allow_pickle:
            raise InputError(
                f"it refers to {listing(foreign)}, which could run code. If you trust it, set "
                "allow_pickle (--allow-pickle)."
            )
        return skops.loads(content, trusted=types)
    return importer_of(library).load(content.removeprefix(b"\xef\xbb\xbf"))


def _is_plain_part(name: str) -> bool:
    return name in _PLAIN_PARTS or any(re.fullmatch(each, name) for each in _PLAIN_FAMILIES)
