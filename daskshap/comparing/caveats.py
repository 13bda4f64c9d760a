"""Why two models' values may differ even where the models do not."""

import numpy as np

from daskshap.arrays import Array
from daskshap.comparing.matching import SIDES, Matching, feature_keys, player_keys
from daskshap.errors import listing
from daskshap.explainers.background import Background
from daskshap.explainers.description import unit_of
from daskshap.explainers.game import Game
from daskshap.kernels import hashing
from daskshap.models.rows import Rows

_COMMON_BACKGROUND = "Give both the same background."


def caveats(old: Game, new: Game, matching: Matching, columns: list[str]) -> list[str]:
    found = [
        _of_units(old, new),
        _of_backgrounds(old, new, columns),
        _of_groups(old, new, columns),
        *(_of_outputs(game, side, matching) for side, game in enumerate((old, new))),
    ]
    return [each for each in found if each]


def _of_units(old: Game, new: Game) -> str | None:
    if unit_of(old) == unit_of(new):
        return None
    return (
        f"The values are in different units: {unit_of(old)} for the old model (scale "
        f"{old.options.scale!r}) and {unit_of(new)} for the new one (scale {new.options.scale!r}), "
        "so their differences mean little. Explain both on one scale, such as 'response'."
    )


def _of_backgrounds(old: Game, new: Game, columns: list[str]) -> str | None:
    if old.background is None and new.background is None:
        return (
            "The models have no common background, so each is measured against its own reference. "
            f"Attributions can then change even where predictions do not. {_COMMON_BACKGROUND}"
        )
    if old.background is None or new.background is None:
        side = "old" if old.background else "new"
        return (
            f"Only the {side} model has a background, so the two sets of values answer different "
            f"questions. {_COMMON_BACKGROUND}"
        )
    if _are_alike(old.background, new.background, _shared_features(old, new, columns)):
        return None
    return (
        "The models have different backgrounds, so part of each change comes from those and not "
        f"from the models. {_COMMON_BACKGROUND}"
    )


def _of_groups(old: Game, new: Game, columns: list[str]) -> str | None:
    old_players = player_keys(old, columns)
    new_players = player_keys(new, columns)
    moved = [
        old.model.schema.names[in_old]
        for in_old, in_new in _shared_features(old, new, columns)
        if old_players[old.players.of_feature[in_old]]
        != new_players[new.players.of_feature[in_new]]
    ]
    if not moved:
        return None
    return (
        f"The models have different groups for {listing(moved)}, so credit seems to move between "
        "a group and its members. Give both the same groups."
    )


def _of_outputs(game: Game, side: int, matching: Matching) -> str | None:
    left_out = np.delete(game.output_names, matching.output_places[side]).tolist()
    if not left_out:
        return None
    return f"Outputs that only the {SIDES[side]} model has are left out: {listing(left_out)}."


def _shared_features(old: Game, new: Game, columns: list[str]) -> list[tuple[int, int]]:
    """The places in each model of the features that both have."""
    in_new = {key: at for at, key in enumerate(feature_keys(new, columns))}
    return [(at, in_new[key]) for at, key in enumerate(feature_keys(old, columns)) if key in in_new]


def _are_alike(old: Background, new: Background, shared: list[tuple[int, int]]) -> bool:
    """Whether they have the same weights and shared features, with their rows in any order."""
    old_words = [_words(old.weights)]
    new_words = [_words(new.weights)]
    for in_old, in_new in shared:
        old_numbers = _numbers(old.rows, in_old)
        new_numbers = _numbers(new.rows, in_new)
        if old_numbers is not None and new_numbers is not None:
            old_words.append(_words(old_numbers))
            new_words.append(_words(new_numbers))
        elif old_numbers is None and new_numbers is None:
            old_words.append(old.rows.by_label(in_old, old.rows.label_hashes(in_old), 0))
            new_words.append(new.rows.by_label(in_new, new.rows.label_hashes(in_new), 0))
        # Otherwise one model holds codes and the other their text, which cannot be compared.
    return np.array_equal(_row_hashes(old_words), _row_hashes(new_words))


def _row_hashes(words: list[Array]) -> Array:
    return np.sort(hashing.combined(np.array(words), 0))


def _numbers(rows: Rows, feature: int) -> Array | None:
    """None for text. One model may take as labels the numbers that the other takes as such."""
    if not rows.schema.features[feature].categorical:
        return rows.columns[feature]
    try:
        return rows.by_label(feature, np.array(rows.labels(feature), float), np.nan)
    except (TypeError, ValueError):
        return None


def _words(numbers: Array) -> Array:
    return hashing.number_words(numbers.astype(np.float32).astype(np.float64))
