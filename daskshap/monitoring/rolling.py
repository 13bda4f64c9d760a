"""Judge windows in turn against the ones before, leaving out each feature's faulty ones."""

import numpy as np

from daskshap.arrays import Array
from daskshap.monitoring.comparison import Comparison
from daskshap.monitoring.judges import Court, Judge, Verdicts
from daskshap.monitoring.pasts import stacked
from daskshap.monitoring.thresholds import FIXED, LEAST_WINDOWS, Signals, at_usual_size
from daskshap.reducers.tallies import Tallies

_LEAST_HISTORY = 40  # windows whose signals show the noise
_LEAST_NEW_NORMAL = 4  # windows, before a feature is judged against it
_BLIP = 3  # windows, with the quiet one that follows
_NEVER = 2**31 - 1


def history_length(last: int) -> int:
    return max(last, _LEAST_HISTORY)


class RollingJudge(Judge):
    """A window in which a feature alerts stays out of its reference, and so does the next.

    A lumpy feature's blips return to it once they have passed, or it would never learn of storms.
    """

    def __init__(self, court: Court, segment: str) -> None:
        super().__init__(court, segment)
        self._last, players = court.reference.last or 1, len(self.layout.players)
        of_phase = max(2, -(-self._last // court.season.length))
        self._depth = np.where(self._follows, of_phase, self._last)
        # For each window and player, the first window that may have it in its reference.
        self._usable_from = np.tile(
            np.arange(1, len(self._pool) + 1, dtype=np.int32)[:, None], players + 1
        )
        self._usable_from[np.isin(self._starts, court.thin)] = _NEVER
        self._restarts: list[tuple[int, Array]] = []  # the first window of a new normal, and whose
        self._history = _History(history_length(self._last), self._player_of)
        self._too_new = self._without_enough_past()
        self._held_for = np.zeros(players, int)  # windows in a row

    def verdicts(self) -> Verdicts:
        court, tallies = self.court, self.court.summary.tallies
        judged, telling = (np.isin(self._starts, x) for x in (self.windows, court.telling))
        alerted = echoed = lumpy = np.zeros(len(self.layout.players), bool)
        found, recent = list[Verdicts](), list[Comparison]()
        for at, window in enumerate(self._starts.tolist()):
            chosen, lacking, settling = self._chosen(at)
            comparison = Comparison(self.layout, tallies[self._pool[[at]]], self._pooled(chosen))
            before, alerted = alerted, np.zeros_like(alerted)
            if judged[at]:
                found.append(
                    self._verdict(comparison, window, settling, found[-1] if found else None)
                )
                alerted, echoed = self._alerting(found[-1], window)
                lumpy = found[-1].lumpy[0]
            held = (alerted | before) & ~self._restarting(at, echoed)
            self._release_blips(at, lumpy & ~held, recent)
            self._usable_from[at, np.append(held, held.any())] = _NEVER
            self._held_for = (self._held_for + 1) * held
            if telling[at] and chosen.any():
                self._history.add(comparison, ~(held | lacking | settling))
            recent = [comparison, *recent][:_BLIP]
        pasts = stacked([each.comparison.past for each in found], tallies)
        return _joined(found, Comparison(self.layout, tallies[self.cells], pasts))

    def past(self, window: int) -> Tallies:
        return self._pooled(self._chosen(int(self._starts.searchsorted(window)))[0])

    def _verdict(
        self, comparison: Comparison, window: int, settling: Array, before: Verdicts | None
    ) -> Verdicts:
        segments = len(self.court.reference.segments(window))
        verdict = self._against(
            comparison, np.array([window]), *self._history.noise(), segments, before
        )
        values = self._without(verdict.values, settling[None])
        at = self._starts.searchsorted(window)
        values = {x: np.where(self._too_new[x][at], 0, np.nan_to_num(values[x])) for x in values}
        return verdict._replace(values=values)

    def _without_enough_past(self) -> Signals:
        """By window, the signals that a new model has known for too short a time to judge them."""
        tallies = self.court.summary.tallies
        explained = tallies.distributions.count[self._pool, self.layout.attributions] > 0

        def too_new(known: Array, least: int) -> Array:
            before = known.cumsum(axis=0) - known
            return np.asarray(before < np.arange(len(known)).clip(max=least)[:, None])

        inputs = too_new(tallies.seen[self._pool] > 0, min(self._last, _LEAST_NEW_NORMAL))
        return dict.fromkeys(FIXED, inputs) | {"attribution": too_new(explained, LEAST_WINDOWS + 1)}

    def _chosen(self, at: int) -> tuple[Array, Array, Array]:
        """The window's reference; who lacks its phase; and whose new normal is still too short."""
        usable, settling = self._usable_from <= at, np.zeros(len(self.layout.players), bool)
        least = np.where(
            self._follows[:-1], self.court.season.length, min(self._last, _LEAST_NEW_NORMAL)
        )
        for first, players in (each for each in self._restarts if each[0] < at):
            usable[:first, np.append(players, False)] = False
            settling |= players & (at - first < least)
        chosen, lacking = self._alike(self._phases[at], usable)
        chosen[:at] &= chosen[:at][::-1].cumsum(axis=0, dtype=np.int32)[::-1] <= self._depth
        return chosen, lacking, settling

    def _release_blips(self, at: int, players: Array, recent: list[Comparison]) -> None:
        for back, comparison in enumerate(recent, 1):
            released = players & (back <= self._held_for) & (self._held_for <= _BLIP)
            if released.any() and self._starts[at - back] not in self.court.thin:
                self._usable_from[at - back, np.append(released, False)] = at + 1
                self._history.add(comparison, released)

    def _alerting(self, verdict: Verdicts, window: int) -> tuple[Array, Array]:
        """The players whose window stays out, and those whose attributions alone moved."""
        moved = {
            name: np.zeros(len(self.layout.players), bool) for name in ("attribution", "input")
        }
        for name, values in verdict.values.items():
            passed = self._player_of[name][values[0] >= verdict.limits[name][0]]
            moved[name if name == "attribution" else "input"][passed] = True
        adapting = self.court.decisions.may_adapt(self.segment, window)
        echoed = moved["attribution"] & ~moved["input"]
        if (moved["input"] & adapting).any():  # a muted feature's echoes must adapt with it
            adapting |= echoed
        return (moved["input"] | echoed) & ~adapting, echoed

    def _restarting(self, at: int, echoed: Array) -> Array:
        """Who begins a new normal in this window, or did in the one before. Echoes go along."""
        earlier = self._starts[at - 1] if at else self._starts[0] - 1
        accepted = self.court.decisions.accepted
        if players := [player for player, since in accepted if earlier < since <= self._starts[at]]:
            self._restarts.append((at, echoed | np.isin(np.arange(len(echoed)), players)))
        recent = [players for first, players in self._restarts if first >= at - 1]
        return np.any([np.zeros_like(echoed), *recent], axis=0)


class _History:
    """Each signal's latest ordinary values."""

    def __init__(self, length: int, player_of: dict[str, Array]) -> None:
        self._player_of, self._sizes = player_of, np.empty(0)
        self._signals = {x: np.full((length, len(player_of[x])), np.nan) for x in player_of}
        self._length = length

    def add(self, comparison: Comparison, ordinary: Array) -> None:
        """For the players that the window is `ordinary` for."""
        signals, rows = comparison.known_signals, comparison.now.rows[0]
        self._sizes = np.append(self._sizes, rows)[-self._length :]
        signals = at_usual_size(signals, np.array([rows]), self._sizes)
        for name, old in self._signals.items():
            new = np.vstack([old[1:], signals[name]])
            self._signals[name] = np.where(ordinary[self._player_of[name]], new, old)

    def noise(self) -> tuple[Signals, Array]:
        return self._signals, self._sizes


def _joined(verdicts: list[Verdicts], comparison: Comparison) -> Verdicts:
    def joined(signals: list[Signals]) -> Signals:
        return {
            x: np.vstack([own[:0], *(each[x] for each in signals)])
            for x, own in comparison.signals.items()
        }

    values, limits = joined([x.values for x in verdicts]), joined([x.limits for x in verdicts])
    calibrated = np.array([each.calibrated[0] for each in verdicts], bool)
    lumpy = np.reshape([each.lumpy for each in verdicts], (-1, len(comparison.layout.players)))
    return Verdicts(
        comparison,
        values,
        limits,
        calibrated,
        lumpy.astype(bool),
        joined([x.suspect for x in verdicts]),
    )
