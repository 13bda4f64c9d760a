"""Whole jobs on two workers, from Parquet to Parquet, with every start-up included."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost

import daskshap
from benchmarks import jobs, workloads
from benchmarks.measure import print_table, timed, version
from daskshap import demo

ROWS = 3_000_000
PEER_ROWS = 60_000


def with_xgboost_dask(model: Path, data: Path, out: Path) -> float:
    """Seconds, once its cluster is up."""
    import dask.dataframe as dd
    import xgboost.dask
    from distributed import Client

    with Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as client:

        def work(rows: int) -> None:
            frame = dd.read_parquet(data, columns=demo.FEATURES).map_partitions(
                lambda part: part[:rows]
            )
            values = xgboost.dask.predict(
                client, xgboost.Booster(model_file=model), frame, pred_contribs=True
            )
            values.rename(columns=str).to_parquet(out, overwrite=True)

        work(5)
        return timed(lambda: work(PEER_ROWS))[0]


def with_shap_on_spark(model: Path, data: Path, out: Path) -> float:
    """Seconds, once its session is up."""
    from pyspark.sql import SparkSession

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    session, features = (
        SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false").getOrCreate(),
        demo.FEATURES,
    )

    def explain(batches):
        import shap

        explainer = shap.TreeExplainer(xgboost.Booster(model_file=model))
        for batch in batches:
            yield pd.DataFrame(
                explainer.shap_values(batch, check_additivity=False).astype(np.float64),
                columns=features,
            )

    def work(frame) -> None:
        frame.mapInPandas(explain, ", ".join(f"{name} double" for name in features)).write.mode(
            "overwrite"
        ).parquet(str(out))

    frame = session.read.parquet(str(data)).select(features)
    work(frame.limit(10).repartition(2))
    seconds = timed(lambda: work(frame))[0]
    session.stop()
    return seconds


def kernel_rate(model: Path) -> float:
    explainer, rows = daskshap.Explainer(model, threads=1), workloads.flight_features()[:200_000]
    explainer(rows[:300])
    return len(rows) / timed(lambda: explainer(rows))[0]


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        model, data = jobs.flights_model(folder), jobs.write_flights(folder / "large", ROWS, 30)
        tiny, small = (
            jobs.write_flights(folder / "tiny", 1000, 1),
            jobs.write_flights(folder / "small", PEER_ROWS, 12),
        )
        jobs.explain(model, tiny, folder / "warm", *jobs.MONITORED)
        before = kernel_rate(model)
        run = jobs.explain(model, data, folder / "out", *jobs.MONITORED, "--workers", "2")
        kernel, rate = (before + kernel_rate(model)) / 2, ROWS / run.seconds
        stages = run.manifest["timings"]["workers"]
        print(run.manifest["timings"], file=sys.stderr)
        reducing = stages.pop("reduce") / sum(stages.values())
        quick = jobs.explain(model, tiny, folder / "quick").seconds
        asking = [sys.executable, "-m", "daskshap", "--help"]
        lines = {
            "rows/s on Dask": f"{rate:,.0f}",
            "share of twice the one-thread kernel rate": f"{rate / (2 * kernel):.0%}",
            "time that reductions add": f"{reducing:.1%}",
            "seconds for a job of 1,000 rows": f"{quick:.1f}",
            "seconds for `--help`": f"{timed(lambda: subprocess.check_output(asking), 5)[0]:.2f}",
        }
        if "--no-peers" not in sys.argv:
            on_spark = (
                ROWS
                / jobs.explain(
                    model,
                    data,
                    folder / "spark",
                    *jobs.MONITORED,
                    "--engine",
                    "spark",
                    "--workers",
                    "2",
                ).seconds
            )
            dask_peer, spark_peer = (
                PEER_ROWS / peer(model, small, folder / "peer")
                for peer in (with_xgboost_dask, with_shap_on_spark)
            )
            lines[f"× `xgboost.dask.predict` ({version('xgboost')})"] = f"{rate / dask_peer:.0f}"
            lines[f"on Spark, × {version('shap')} in `mapInPandas`"] = (
                f"{on_spark / spark_peer:.0f}"
            )
        print_table([{"Measure": name, "Value": value} for name, value in lines.items()])


if __name__ == "__main__":
    main()
