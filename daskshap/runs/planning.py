"""Decide what a run has to do: which rows to explain, and which stored parts to revise."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from itertools import accumulate

from daskshap.errors import InputError
from daskshap.logs import counted
from daskshap.reducers.regrouping import summarise_alike
from daskshap.runs.matching import Fate
from daskshap.runs.next_ledger import next_ledger
from daskshap.runs.notices import Notices, takeovers
from daskshap.runs.reconciling import Findings, Read, reconcile
from daskshap.runs.resuming import finished_parts
from daskshap.runs.revising import Revision
from daskshap.runs.rules import Rules
from daskshap.runs.stocktaking import Holdings
from daskshap.runs.survey import Survey
from daskshap.runs.suspects import files_to_read, standing_homes, suspect_windows
from daskshap.runs.verdicts import Homes, Verdict, Verdicts, judge
from daskshap.scan.inspection import inspect
from daskshap.scan.pieces import Piece, Source, pieces_of
from daskshap.scan.setup import Setup
from daskshap.scan.shards import Faults, Shard, rows_of, shards_of
from daskshap.scan.workers import Workers
from daskshap.store.records import Ledger, Part
from daskshap.store.staging import ValuesFormat
from daskshap.tables.files import Table


@dataclass(frozen=True)
class Plan:
    ledger: Ledger  # as it will be, but with the stored parts as they are now
    revisions: list[Revision]
    finished: list[Part]  # new ones, from a run that did not commit
    shards: list[Shard]
    skipped: Faults
    rows_dropped: int
    rows_redone: int
    rows_retained: int
    rows_waiting: int  # for their label
    notices: list[str]
    warnings: list[str]
    rows_discarded: int = 0  # another job's, which the table no longer has

    @property
    def new_rows(self) -> int:
        return sum(map(rows_of, self.shards))

    @property
    def rows(self) -> int:
        staying = self.ledger.rows - self.rows_dropped - self.rows_redone
        return staying + sum(part.rows for part in self.finished) + self.new_rows

    def outline(self) -> str:
        files = sum(any(rows for *_, rows in each.pieces) for each in self.ledger.files.values())
        said = (
            f"{counted(self.rows, 'row')} in {counted(files, 'file')}: {self.new_rows:,} to "
            f"explain in {counted(len(self.shards), 'shard')}, "
            f"{self.rows - self.new_rows:,} to reuse."
        )
        if waiting := self.rows_waiting:
            said += f" Without a label yet, and left for later: {counted(waiting, 'row')}."
        return said


def make_plan(
    workers: Workers, table: Table, holdings: Holdings, survey: Survey, rules: Rules
) -> Plan:
    setup = workers.setup
    ledger, sources = next_ledger(setup, table, holdings.ledger, survey, rules)
    if retyped := _retyped(survey, sources, rules):
        inspect(workers, [sources[name].file for name in retyped])  # to stage their labels
        return make_plan(workers, table, holdings, survey.with_changed(retyped), rules)
    findings, pieces, suspects = _compare(workers, ledger, survey, sources, rules)
    if findings.faults:
        return make_plan(workers, table, holdings, survey.without(findings.faults), rules)
    if unfit := {x.name: x.source.record.fault for x in pieces if x.source.record.fault}:
        stuck = {name for name in unfit if name not in survey.fresh and not rules.overwrite}
        if faults := {x: setup.reason_to_skip(InputError(unfit[x])) for x in unfit.keys() - stuck}:
            return make_plan(workers, table, holdings, survey.without(faults), rules)
        pieces = [piece for piece in pieces if piece.name not in stuck]
        ledger = _unsettled(ledger, stuck)

    names = {home.id: home.name for part in ledger.parts for home in part.homes}
    untouched = (ledger.by_window("rows") - ledger.by_window("absent")).keys() - suspects
    verdicts = judge(findings.tallies, rules, _homes(names, table, survey), untouched, bool(pieces))
    notices = Notices(findings.tallies, verdicts, names, setup.layout)
    if doubt := notices.doubt():
        raise InputError(doubt)
    warnings = notices.warnings(rules)
    if unfit:
        warnings.append(
            f"The stored results of {counted(len(unfit), 'file')} stay out of date, since this "
            f"model cannot explain them. {unfit[min(unfit)]}"
        )
    if not rules.overwrite:
        warnings += takeovers(ledger, findings.tallies)
    finished, pieces = finished_parts(workers, holdings, ledger, pieces)
    rows: Counter[Verdict] = Counter()
    for (group, fate), verdict in verdicts.items():
        rows[verdict] += findings.tallies[group].fates[fate]
    unseen = ledger.by_window("absent") + ledger.by_window("unlabelled")
    retained = sum(count for window, count in unseen.items() if window not in suspects)
    return Plan(
        ledger=ledger,
        revisions=_revisions(setup, ledger, holdings, findings, verdicts, sources),
        finished=finished,
        shards=shards_of(pieces, setup.row_seconds),
        skipped=survey.skipped,
        rows_dropped=notices.dropped,
        rows_redone=rows[Verdict.REDONE],
        rows_retained=retained + rows[Verdict.EXPIRED] + rows[Verdict.ABSENT],
        rows_waiting=_waiting(ledger, findings, suspects, rules),
        notices=notices.expiry(),
        warnings=warnings,
    )


def _retyped(survey: Survey, sources: dict[str, Source], rules: Rules) -> set[str]:
    """Unchanged files that now read otherwise, because a column is text in another file."""
    return {
        name
        for name, record in survey.records.items()
        if name not in survey.due and record.extent(rules.scope)
        if sources[name].as_text != record.as_text
    }


def _compare(
    workers: Workers, ledger: Ledger, survey: Survey, sources: dict[str, Source], rules: Rules
) -> tuple[Findings, list[Piece], set[int]]:
    """What has become of the stored rows, the pieces with new ones, and the windows looked at."""
    setup = workers.setup
    suspects = suspect_windows(setup, ledger, survey, rules)
    names = survey.due if rules.only else set()  # whose records count rows beyond the scope
    names = names | files_to_read(setup, ledger, survey, suspects)
    due = [sources[name] for name in sorted(survey.due)]
    pieces = pieces_of(due)
    if not (suspects or names):
        return Findings(), [piece for piece in pieces if piece.rows], suspects
    others = [sources[name] for name in sorted(names - survey.due)]
    if setup.labels:  # to stage theirs
        inspect(workers, [source.file for source in others])
    firsts = accumulate((len(source.record.pieces) for source in due), initial=0)
    reads = [
        Read(source, first, source.file.name in survey.fresh)
        for source, first in zip(due, firsts, strict=False)
        if source.file.name in names
    ]
    reads += [Read(source, None, False) for source in others]
    standing = standing_homes(survey) - {source.record.home for source in others}
    findings = reconcile(workers, ledger.parts, reads, suspects, standing, rules)
    for at, piece in enumerate(pieces):
        if piece.name in names and (rows := findings.new_rows[at]) < piece.rows:
            lines = findings.new_lines.get(at)
            pieces[at] = replace(piece, rows=rows, chosen=lines, choice=findings.choices[at])
    return findings, [piece for piece in pieces if piece.rows], suspects


def _waiting(ledger: Ledger, findings: Findings, suspects: set[int], rules: Rules) -> int:
    """The rows without a label, less those that stay stored with the one they had."""
    stored = sum(x for start, x in ledger.by_window("unlabelled").items() if start not in suspects)
    if not rules.mirrors:
        stored += sum(tally.fates[Fate.UNLABELLED] for tally in findings.tallies.values())
    return max(0, sum(rows for _, rows in ledger.unlabelled or []) - stored)


def _unsettled(ledger: Ledger, names: set[str]) -> Ledger:
    """So that every run says that their new labels wait."""
    files = {x: ledger.files[x].model_copy(update={"labels": "", "asked": ""}) for x in names}
    return ledger.model_copy(update={"files": ledger.files | files})


def _homes(names: dict[int, str], table: Table, survey: Survey) -> Homes:
    unread = {*survey.skipped, *table.empty}
    return Homes(
        rewritten={home for home, name in names.items() if name in survey.fresh},
        unread={home for home, name in names.items() if name in unread},
    )


def _revisions(
    setup: Setup,
    ledger: Ledger,
    holdings: Holdings,
    findings: Findings,
    verdicts: Verdicts,
    sources: dict[str, Source],
) -> list[Revision]:
    form, by_home = ValuesFormat.of(ledger), {x.record.home: x for x in sources.values()}
    leaving, new_homes = defaultdict(set), defaultdict(set)
    for (group, fate), verdict in verdicts.items():
        for number in findings.tallies[group].parts if verdict.drops else ():
            leaving[number].add((*group, fate))
    for number, home in findings.new_homes:
        new_homes[number].add(home)
    revisions = []
    for number, part in enumerate(ledger.parts):
        view = setup.models[part.model]
        has_summary = part.key not in holdings.without_summary
        is_current = has_summary and summarise_alike(view.stored_layout, view.layout)
        is_current &= all(form.is_that_of(x) for x in part.values if x.state != "lost")
        needs_values = not is_current or number in leaving or number in findings.moved
        if needs_values or number in new_homes:
            homes = new_homes[number] | {home.id for home in part.homes}
            revision = Revision(
                part=part,
                updates=findings.updates.get(number, []),
                leaving=leaving.get(number, set()),
                sources={home: by_home[home] for home in homes & by_home.keys()},
                has_summary=has_summary,
                needs_values=needs_values or part.partial,
            )
            revisions.append(revision)
    return revisions
