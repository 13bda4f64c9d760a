"""What a service needs of a job, to explain single rows as the job does."""

from functools import cache

from daskshap.config.job import Job
from daskshap.config.options import Reasons
from daskshap.explainers.method import Method
from daskshap.explainers.reasons import Reasoner
from daskshap.scan.loading import load_model
from daskshap.scan.method import job_method
from daskshap.tables.listing import list_input
from daskshap.times import period_of


def served(job: Job) -> tuple[Method, Reasons | None]:
    period = period_of((job.data.start, job.data.end), job.data.timezone)
    source, _ = load_model(job.model)
    method = job_method(job, cache(lambda: list_input(job.data, period)), source)
    reasons, players = job.reasons, method.game.players
    if reasons and job.model.on_change == "keep":  # a name may be for an earlier model's feature
        own = {name.strip().lower() for name in players.names}
        names = {x: text for x, text in reasons.names.items() if x.strip().lower() in own}
        reasons = reasons.model_copy(update={"names": names})
    if reasons:
        Reasoner.of(reasons, players)  # which refuses a wrong name now, not at the first request
    return method, reasons
