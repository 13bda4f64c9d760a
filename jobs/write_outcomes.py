"""Write the labels of late_labels.toml as they are known on a day. They take up to three weeks."""

import sys
from pathlib import Path

import pandas as pd

demo = Path(__file__).parent.parent / "daskshap-demo"
flights = pd.read_parquet(demo / "flights", columns=["flight_id", "time_hour", "late"])
known_at = flights["time_hour"] + pd.to_timedelta(flights["flight_id"] % 21, unit="D")
known = flights[known_at < pd.Timestamp(sys.argv[1], tz="America/New_York")]
known[["flight_id", "late"]].to_parquet(demo / "outcomes.parquet", index=False)
