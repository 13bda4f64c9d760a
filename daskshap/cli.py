"""The command line. Heavy modules load inside the commands, so that `--help` is instant."""

import atexit
import gc
import signal
import sys
import warnings
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import Any

import click

from daskshap import __version__
from daskshap.config.flags import FLAGS, job_flags, job_of_flags
from daskshap.config.job import UNMONITORED, Job, json_schema, monitoring_of
from daskshap.config.sections import edges_of
from daskshap.errors import STOPPED, DaskshapError, InputError, RunError, first_line
from daskshap.logs import Laps, log

_DRIFT_EXIT = 3
_SETTING = "SECTION.KEY=VALUE"


# `compare` has no use for the keys that only shape what a job stores.
_OF_ONE_MODEL = ("model.", "explainer.", "data.features")
_OF_COMPARISON = (*_OF_ONE_MODEL, "data.", "reduce.by", "reduce.bins", "report.", "cluster.")
_NOT_OF_COMPARISON = ("model.on_change", "data.on_error", "explainer.threads")


def _is_compared(key: str) -> bool:
    return key.startswith(_OF_COMPARISON) and key not in _NOT_OF_COMPARISON


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # which comes with PyTorch, and would list its objects as leaks
        gc.freeze()


def main() -> None:
    gc.set_threshold(100_000)  # collecting while libraries load costs a tenth of a small job
    atexit.register(_skip_last_collection)  # and so does collecting at the end
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    log.propagate = False  # a library may give the root logger a handler
    warnings.showwarning = lambda message, *_, **__: log.warning(f"Warning: {message}")
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        sys.exit(commands.main(prog_name="daskshap", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except (click.Abort, KeyboardInterrupt):
        failure: DaskshapError = RunError(STOPPED)
    except OSError as error:
        failure = RunError(f"{first_line(error)}.")
    except DaskshapError as error:
        failure = error
    click.echo(f"Error: {failure}", err=True)
    sys.exit(failure.exit_code)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__)
def commands() -> None:
    """Shapley values for every row of a large table.

    Exit codes: 0 done, 1 the run failed, 2 a bad job, model or input, 3 drift or an incident.
    """


def _run_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in (
        click.option("--dry-run", is_flag=True, help="Print what would be done, and stop."),
        click.option("--overwrite", is_flag=True, help="Explain everything again."),
        click.option(
            "--only", metavar="START..END", help="Change only this period; END is excluded."
        ),
        click.option(
            "--fail-on-drift",
            is_flag=True,
            help="As --fail-on-incident, and also while drift is open and not muted.",
        ),
        click.option(
            "--fail-on-incident",
            is_flag=True,
            help="Exit with 3 while an incident that pages is open.",
        ),
        click.option(
            "--json", is_flag=True, help="Print the run's counts and open incidents as JSON."
        ),
        click.option(
            "--set", "settings", multiple=True, metavar=_SETTING, help="Change a job key."
        ),
    ):
        command = option(command)
    return command


def _retain_option(command: Callable[..., Any]) -> Callable[..., Any]:
    """For commands that take a job file. A run that stops to ask names these flags."""

    @click.option("--retain/--no-retain", default=None, help="Set output.retain for this run.")
    @wraps(command)
    def with_setting(retain: bool | None, settings: tuple[str, ...], **others: Any) -> Any:
        own = () if retain is None else (f"output.retain={str(retain).lower()}",)
        return command(settings=(*settings, *own), **others)

    return with_setting


@commands.command()
@click.option("--out", default="daskshap-demo", show_default=True, metavar="DIR")
def demo(out: str) -> int:
    """Explain a year of New York flights, and find a fault put into them."""
    from daskshap.demo import prepare

    return _execute(Job.load(prepare(Path(out))))


@commands.command()
@click.argument("model")
@click.argument("data")
@click.option("--out", required=True, metavar="DIR", help="The output folder.")
@job_flags
@_run_options
def explain(
    model: str,
    data: str,
    out: str,
    settings: tuple[str, ...],
    **flags: Any,
) -> int:
    """Explain the table DATA with MODEL: a file, a folder, an MLflow URI or module:function."""
    switches = {name: flags.pop(name) for name in list(flags) if name not in FLAGS}
    return _execute(job_of_flags(model, data, out, flags, settings), **switches)


@commands.command()
@click.argument("old")
@click.argument("new")
@click.argument("data")
@click.option("--out", required=True, metavar="DIR", help="The output folder.")
@partial(job_flags, wanted=_is_compared)
@click.option("--set", "settings", multiple=True, metavar=_SETTING, help="Change a job key.")
@click.option("--set-old", multiple=True, metavar=_SETTING, help="Change it for OLD alone.")
@click.option("--set-new", multiple=True, metavar=_SETTING, help="Change it for NEW alone.")
@click.option("--dry-run", is_flag=True, help="Print what would be done, and stop.")
def compare(
    old: str,
    new: str,
    data: str,
    out: str,
    settings: tuple[str, ...],
    set_old: tuple[str, ...],
    set_new: tuple[str, ...],
    dry_run: bool,
    **flags: Any,
) -> None:
    """Show how the model NEW differs from OLD, and why, on the table DATA."""
    old_job = job_of_flags(old, data, out, flags, settings + set_old)
    new_job = job_of_flags(new, data, out, flags, settings + set_new)
    for setting in settings + set_old + set_new:
        key = setting.partition("=")[0].strip()
        if not _is_compared(key):
            raise InputError(f"a comparison has no use for {key}. Leave it out.")
        if setting in set_old + set_new and not key.startswith(_OF_ONE_MODEL):
            raise InputError(f"{key} is the same for both models. Give it with --set.")

    from daskshap.comparing import of_table
    from daskshap.comparing.terminal import overview
    from daskshap.store.names import output_folder, report_url

    if dry_run:
        click.echo(of_table.dry_run(old_job, new_job))
        return
    comparison = of_table.compare_jobs(old_job, new_job)
    click.echo(f"{overview(comparison._findings())}\n\nReport: {report_url(output_folder(out))}")


@commands.command()
@click.argument("job", metavar="JOB.toml")
@click.option(
    "--cluster", metavar="CLUSTER.toml", help="Take workers from this cluster, and stay here."
)
@_run_options
@_retain_option
def run(job: str, cluster: str | None, settings: tuple[str, ...], **switches: Any) -> int:
    """Run a job: explain what is new, and update the summaries and the report."""
    loaded, client = Job.load(job, settings), None
    if cluster:
        from daskshap.submit.targets import load_target

        loaded, client = load_target(cluster).joined(loaded)
    return _execute(loaded, client=client, **switches)


@commands.command()
@click.argument("folder", metavar="DIR")
@click.argument("others", metavar="[DIR]...", nargs=-1)
@click.option("--row", metavar="KEY=VALUE", help="Show one stored row's waterfall instead.")
@click.option("--out", metavar="FILE", help="Write one small page for all the jobs instead.")
def report(folder: str, others: tuple[str, ...], row: str | None, out: str | None) -> None:
    """Rebuild report.html from stored results, or sum several jobs up."""
    from daskshap.report.terminal import waterfall
    from daskshap.results.overview import write_overview
    from daskshap.results.stored import open_results

    if out and row is None:
        click.echo(write_overview([folder, *others], out))
        return
    if out or others:
        raise InputError("several folders need --out FILE, and --row takes one folder without it.")
    results = open_results(folder)
    if row is None:
        click.echo(results.report())
        return
    key, equals, value = row.partition("=")
    if not equals:
        raise InputError("--row takes a kept column and its value, such as --row id=123.")
    found, most = results.row(key, value), max(5, len(results.manifest["outputs"]))
    if found.empty:
        raise InputError(f"no stored row has {key} = {value!r}.")
    shown = found[:most].to_dict("records")
    inputs = results._inputs(key, value, most)
    pairs = zip(shown, inputs, strict=True)
    click.echo("\n\n".join(waterfall(line, own, results.manifest) for line, own in pairs))
    if not all(inputs):
        log.info("Inputs are not shown: the table has changed, or cannot be reached from here.")
    if len(found) > most:
        log.info(f"{len(found) - most:,} more rows match.")


@commands.command()
@click.argument("folder", metavar="DIR")
@click.argument("a")
@click.argument("b")
@click.option(
    "--threshold",
    default=0.5,
    show_default=True,
    help="The probability from which a row is selected.",
)
@click.option("--plot", metavar="FILE.html", help="Also draw the contrast.")
def contrast(folder: str, a: str, b: str, threshold: float, plot: str | None) -> None:
    """Say why the output differs from A to B: segments such as shop=north, or START..END."""
    from daskshap.quality.groups import cells_in
    from daskshap.quality.rates import has_rates, rates
    from daskshap.report import terminal
    from daskshap.results.stored import open_results

    results, of_groups = open_results(folder), None
    table, whole = results.contrast(a, b), results._versions.whole
    if has_rates(whole):
        of_groups = rates(whole, {x: cells_in(whole, x) for x in (a, b)}, threshold)
    click.echo(terminal.contrast(table, of_groups, (a, b), results.manifest["unit"]))
    if plot:
        from daskshap import plots
        from daskshap.storage import write_page

        figure = plots.contrast(results, a, b, output=table["output_name"][0])
        click.echo(f"\nPlot: {write_page(plot, figure.to_html())}")


@commands.command()
@click.argument("job", metavar="JOB.toml")
@click.option("--cluster", required=True, metavar="CLUSTER.toml", help="Where the job runs.")
@click.option("--wait", is_flag=True, help="Wait for the job, and exit with its code.")
@_run_options
@_retain_option
def submit(
    job: str,
    cluster: str,
    wait: bool,
    dry_run: bool,
    only: str | None,
    settings: tuple[str, ...],
    **switches: bool,
) -> int:
    """Hand a job to a cluster, so that it goes on after you log out."""
    from daskshap.submit.submission import Request
    from daskshap.submit.targets import load_target

    flags = [f"--{name.replace('_', '-')}" for name, given in switches.items() if given]
    if only is not None:
        edges_of(only)  # so that a slip shows here, not in the cluster's log
        flags.append(f"--only={only}")
    submission = load_target(cluster).submission(Request.of(job, cluster, settings, flags, wait))
    if dry_run:
        click.echo(submission.shown())
        return 0
    return submission.send(click.echo)


@commands.command()
@click.argument("folder", metavar="DIR")
@click.option("--json", is_flag=True, help="Print one JSON object.")
def status(folder: str, json: bool) -> None:
    """Show the job that is running in the output folder DIR, or its last one."""
    from daskshap.report.status import as_json, as_text, status_of
    from daskshap.store.names import output_folder

    output = output_folder(folder)
    found = status_of(output)
    click.echo(as_json(found) if json else as_text(found, output))


@commands.command()
def schema() -> None:
    """Print the JSON Schema of a job file, with which an editor checks and completes its keys."""
    click.echo(json_schema().encode())


def _execute(
    job: Job,
    dry_run: bool = False,
    overwrite: bool = False,
    only: str | None = None,
    fail_on_drift: bool = False,
    fail_on_incident: bool = False,
    json: bool = False,
    client: Any = None,
) -> int:
    laps = Laps()  # before the imports, which are much of a short run
    from daskshap.report.terminal import as_json, overview
    from daskshap.runs import night
    from daskshap.store.names import output_folder, report_url

    if (fail_on_drift or fail_on_incident) and not monitoring_of(job):
        flag = "--fail-on-drift" if fail_on_drift else "--fail-on-incident"
        raise InputError(f"{flag} needs incidents. {UNMONITORED}")
    if dry_run and json:
        raise InputError("--json describes a finished run. Leave it out with --dry-run.")
    edges = None if only is None else edges_of(only)
    if dry_run:
        click.echo(night.dry_run(job, overwrite, edges))
        return 0
    with night.running(job, client, overwrite, edges, laps) as results:
        data, report = results._plot_data(), report_url(output_folder(results.path))
        alerts = results.new_alerts() if monitoring_of(job) else None
        if json:
            click.echo(as_json(data, report))
        else:
            click.echo(f"{overview(data, results.importance(), alerts)}\n\nReport: {report}")
    is_paging = any(each.is_paging for each in data.incidents)
    drifts = any(x.kind == "drift" and x.status == "open" and not x.muted for x in data.incidents)
    fails = (fail_on_incident and is_paging) or (fail_on_drift and (is_paging or drifts))
    return _DRIFT_EXIT if fails else 0
