"""Who plays: each feature, or its group."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from daskshap.arrays import Array
from daskshap.errors import InputError
from daskshap.models.schema import find_columns


@dataclass(frozen=True)
class Players:
    names: list[str]
    of_feature: Array

    def __len__(self) -> int:
        return len(self.names)

    @classmethod
    def of(cls, features: list[str], groups: dict[str, list[str | int]]) -> Players:
        """A group stands where its first column does. A number counts columns from zero."""
        owner: dict[int, str] = {}
        for group, members in groups.items():
            if not members:
                raise InputError(f"group {group!r} has no columns. List some, or remove it.")
            places = range(len(features))
            names = [features[int(each)] if each in places else str(each) for each in members]
            for index in find_columns(names, features, f"group {group!r}'s member"):
                if owner.setdefault(index, group) != group:
                    raise InputError(
                        f"column {features[index]!r} is in both groups {owner[index]!r} and "
                        f"{group!r}. Keep it in one."
                    )
        alone = [name for at, name in enumerate(features) if at not in owner]
        if clash := [name for name in alone if name in groups]:
            raise InputError(
                f"group {clash[0]!r} has the name of a column outside it. Rename the group."
            )
        playing = [owner.get(index, name) for index, name in enumerate(features)]
        number = {name: at for at, name in enumerate(dict.fromkeys(playing))}
        return cls(list(number), np.array([number[name] for name in playing]))

    def sole_features(self) -> Array:
        """Each player's feature, or -1 for a group of several."""
        sole = np.full(len(self), -1)
        sole[self.of_feature] = np.arange(len(self.of_feature))
        return np.where(np.bincount(self.of_feature) == 1, sole, -1)
