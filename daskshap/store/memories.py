"""The monitor's memory as bytes: compressed arrays and Parquet tables, with no pickle in them."""

import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa

from daskshap.monitoring.memory import Delay, Memory
from daskshap.store.seals import sealed, unsealed


def encode(memory: Memory) -> bytes:
    header = {
        "keys": memory.keys,
        "digests": list(memory.digests.items()),
        "names": memory.names,
        "arrivals": memory.arrivals,
        "stalls": list(memory.stalls.items()),
        "delays": memory.delays,
    }
    blobs = {f"table {x}": table.to_parquet(index=False) for x, table in memory.tables.items()}
    blobs["header -"] = json.dumps(header).encode()
    arrays = {name: np.frombuffer(blob, np.uint8) for name, blob in blobs.items()}
    for start, state in memory.checkpoints.items():
        arrays |= {f"{start} {name}": array for name, array in state.items()}
    np.savez(archive := io.BytesIO(), **arrays)  # type: ignore[arg-type]
    with pa.CompressedOutputStream(sink := pa.BufferOutputStream(), "zstd") as packed:
        packed.write(archive.getbuffer())
    return sealed(bytes(sink.getvalue()))


def decode(stored: bytes) -> Memory:
    with unsealed(stored) as (content, _):
        archive = pa.CompressedInputStream(pa.BufferReader(content), "zstd").read()
        parts: dict[str, dict[str, np.ndarray]] = {}
        for key, array in np.load(io.BytesIO(archive)).items():
            part, name = key.split(" ", 1)
            parts.setdefault(part, {})[name] = array
        header = json.loads(parts.pop("header")["-"].tobytes())
        tables = {x: pd.read_parquet(pa.BufferReader(own)) for x, own in parts.pop("table").items()}
        return Memory(
            keys=header["keys"],
            digests=dict(header["digests"]),
            checkpoints={int(start): state for start, state in parts.items()},
            names=(header["names"][0], header["names"][1]),
            tables=tables,
            arrivals=[(seen, newest) for seen, newest in header["arrivals"]],
            stalls={newest: (waited, limit) for newest, (waited, limit) in header["stalls"]},
            delays=[Delay(*each) for each in header["delays"]],
        )
