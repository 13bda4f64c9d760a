"""Which features and outputs of two models are the same."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from daskshap.arrays import Array
from daskshap.errors import InputError, listing
from daskshap.explainers.game import Game
from daskshap.kernels.changes import ABSENT
from daskshap.models.schema import find_columns

SIDES = ("old", "new")


@dataclass(frozen=True)
class Matching:
    features: list[str]  # the players of either model
    feature_places: Array  # (2, features): each one's place in each model, or ABSENT
    inputs: Array  # (2, features): the place of its input; ABSENT also for a group of several
    outputs: list[str]  # of both models
    output_places: Array  # (2, outputs)

    @classmethod
    def of(cls, old: Game, new: Game, columns: list[str]) -> Matching:
        """`columns` are the table's. Libraries respell names, so features match by column."""
        keys = [player_keys(game, columns) for game in (old, new)]
        spellings: dict[str, set[str]] = {}
        for key, name in zip(keys[0] + keys[1], old.players.names + new.players.names, strict=True):
            spellings.setdefault(key, set()).add(name)
        features = [names.pop() if len(names) == 1 else key for key, names in spellings.items()]
        places = _places(list(spellings), keys)
        inputs = np.array(
            [old.players.sole_features()[places[0]], new.players.sole_features()[places[1]]]
        )
        inputs[places == ABSENT] = ABSENT
        return cls(features, places, inputs, *_outputs(old, new))

    def only_in(self, side: int) -> list[str]:
        return [self.features[at] for at in np.flatnonzero(self.feature_places[1 - side] == ABSENT)]


def feature_keys(game: Game, columns: list[str]) -> list[str]:
    """The column that each feature reads. An element of a vector keeps its own name."""
    plain = [each.name for each in game.model.schema.features if not each.element]
    places = find_columns(plain, columns, "the model's feature")
    column_of = {name: columns[at] for name, at in zip(plain, places, strict=True)}
    return [column_of.get(name, name) for name in game.model.schema.names]


def player_keys(game: Game, columns: list[str]) -> list[str]:
    """A group's name, or else the key of the player's feature."""
    keys = feature_keys(game, columns)
    players = zip(game.players.names, game.players.sole_features(), strict=True)
    return [name if name in game.options.groups else keys[feature] for name, feature in players]


def _outputs(old: Game, new: Game) -> tuple[list[str], Array]:
    names = [old.output_names, new.output_names]
    if len(names[0]) == len(names[1]) == 1:
        return names[1], np.zeros((2, 1), np.int64)
    shared = [name for name in names[0] if name in names[1]]
    if not shared:
        raise InputError(
            f"the models have no output in common: the old one has {listing(names[0])}, and the "
            f"new one {listing(names[1])}. Choose one output of each with `outputs`."
        )
    return shared, _places(shared, names)


def _places(wanted: list[str], owned: list[list[str]]) -> Array:
    lookups = [{name: at for at, name in enumerate(own)} for own in owned]
    return np.array([[place.get(name, ABSENT) for name in wanted] for place in lookups], np.int64)
