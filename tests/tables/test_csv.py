"""CSV as people and spreadsheets save it."""

import gzip

import pandas as pd
import pytest

import daskshap
from daskshap.scan import inspection
from daskshap.tables.csv import CsvReader
from tests import jobs

pytestmark = pytest.mark.usefixtures("no_page")

FRAME = jobs.rows(60, days=20).assign(id=[f"{at:04}" for at in range(60)])
FRAME["ts"] = FRAME["ts"].dt.tz_localize(None)


def csv(**options):
    return FRAME.to_csv(index=False, **options)


def run(folder, content, name="rows.csv", **changes):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return jobs.run(folder, data__path=folder / name, **changes)


SPELLINGS = {
    "clean": csv(),
    "byte order mark and CRLF": "\ufeff" + csv(lineterminator="\r\n"),
    "old Mac": csv(lineterminator="\r"),
    "tabs": csv(sep="\t"),
    "pipes": csv(sep="|"),
    "pipes and semicolons in a text": FRAME.assign(note="a|b;c" * 12).to_csv(index=False),
    "commas in a text among semicolons": FRAME.assign(note="a," * 12).to_csv(sep=";"),
    "German": csv(sep=";", decimal=",", date_format="%d.%m.%Y %H:%M"),
    "quoted decimal commas": csv(decimal=","),
    "American": csv(date_format="%m/%d/%Y %I:%M %p"),
    "all quoted": csv(quoting=1),
    "title": "Flights in March\n\n" + csv(),
    "padded title": "Flights,,,,,,,\n,,,,,,,\n" + csv(),
    "empty rows": csv().replace("\n", "\n\n", 5).replace("\n", "\n,,,,,,,\n", 3) + ",,,,,,,\n",
    "spaces": csv().replace(",", ", ").replace("\n", "\n  \n", 2),
    "spaces before quotes": csv(quoting=1).replace('","', '", "'),
    "separator after each row": csv().replace("\n", ",\n"),
    "index": FRAME.to_csv(),
    "Excel's hint": "sep=;\n" + csv(sep=";"),
    "missing numbers": FRAME.assign(temp=FRAME["temp"].astype(object).fillna("NA")).to_csv(
        index=False
    ),
    "header in capitals": FRAME.rename(columns=lambda name: f"{name.upper()} ").to_csv(index=False),
}


@pytest.mark.slow
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_clean_result(tmp_path, spelling):
    results = run(tmp_path, SPELLINGS[spelling])
    jobs.assert_explains(results, FRAME)
    assert jobs.values(results)["ts"].tolist() == FRAME["ts"].tolist()
    assert "carrier=NA" in set(results.segments()["segment"])


def test_compressed_files_other_encodings_and_backgrounds(tmp_path):
    packed = gzip.compress(csv(sep="\t").encode("utf-16"))
    with pytest.raises(daskshap.InputError, match=r"rows\[1\].tsv.gz.*data.encoding"):
        run(tmp_path, packed, "rows[1].tsv.gz")
    results = run(
        tmp_path,
        packed,
        "rows[1].tsv.gz",
        data__encoding="utf-16",
        explainer__background=tmp_path / "rows[1].tsv.gz",
    )
    expected = daskshap.Explainer(jobs.model(), FRAME)(FRAME)
    jobs.assert_close(jobs.values(results).filter(like="phi_").to_numpy(), expected.values, 1e-12)


@pytest.mark.parametrize(
    ("content", "message", "fix"),
    [
        (
            FRAME[:20].to_csv(date_format="%d/%m/%Y %H:%M"),
            "'ts' is ambiguous",
            {"data__time_format": "%d/%m/%Y"},
        ),
        (
            FRAME.assign(temp=1, noise=0, wind="1,250").to_csv(sep=";"),
            "'wind' is ambiguous",
            {"data__decimal": ","},
        ),
    ],
    ids=["day or month", "decimals or thousands"],
)
def test_an_ambiguity_is_named_with_its_fix(tmp_path, content, message, fix):
    with pytest.raises(daskshap.InputError, match=message):
        run(tmp_path, content)
    assert run(tmp_path, content, **fix).windows()["window"].min().month == 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            FRAME.assign(wind=["calm", *FRAME["wind"][1:]]).to_csv(),
            "'wind' holds text such as 'calm'",
        ),
        (csv()[:-40], "rows.csv"),
        (csv().replace("0030,", "0030,extra,"), "rows.csv"),
        (csv().splitlines()[0], "no rows"),
    ],
    ids=["text", "cut short", "ragged", "header alone"],
)
def test_a_bad_file_is_refused(tmp_path, content, message):
    with pytest.raises(daskshap.InputError, match=message):
        run(tmp_path, content)


@pytest.mark.slow
def test_a_column_that_is_text_in_one_file_is_text_in_all(tmp_path):
    (tmp_path / "data").mkdir()
    changes = {"data__keep": ["id", "code"], "reduce__by": ["code"]}
    FRAME[:30].assign(code=["1.5", "NA"] * 15).to_csv(tmp_path / "data" / "a.csv")
    assert jobs.values(jobs.run(tmp_path, **changes))["code"][0] == 1.5
    FRAME[30:].assign(code="007").to_csv(tmp_path / "data" / "b.csv")
    results = jobs.run(tmp_path, **changes)
    assert jobs.values(results)["code"].tolist() == ["1.5", "NA"] * 15 + ["007"] * 30
    assert set(results.segments()["segment"]) == {"code=1.5", "code=NA", "code=007"}
    assert jobs.counts(jobs.run(tmp_path, **changes)) == (0, 60)


def test_a_long_file_is_not_read_again_for_each_piece(tmp_path, monkeypatch):
    passes, records = [], CsvReader._records
    monkeypatch.setattr(CsvReader, "_records", lambda self: passes.append(1) or records(self))
    monkeypatch.setattr(inspection, "_MOST_PIECE_ROWS", 3)
    monkeypatch.setattr("daskshap.scan.shards._MOST_SHARD_ROWS", 3)
    results = run(tmp_path, gzip.compress(csv().encode()), "rows.csv.gz")
    jobs.assert_explains(results, FRAME)
    assert len(list((tmp_path / "out" / "values").iterdir())) == 20
    assert len(passes) == 4  # for the types, a row of totals and the times, and to copy it
    assert not list((tmp_path / "out" / "_state").rglob("*.parquet"))


@pytest.mark.slow
@pytest.mark.parametrize("codes", [["007", "12"], ["1.10", "1.1"], ["1" * 25, "2"]], ids=str)
def test_kept_and_segment_text_keeps_its_spelling(tmp_path, codes):
    frame = FRAME.assign(code=codes * 30)
    results = run(tmp_path, frame.to_csv(), data__keep=["id", "code"], reduce__by=["code"])
    assert jobs.values(results)["code"].tolist() == codes * 30
    assert set(results.segments()["segment"]) == {f"code={each}" for each in codes}


@pytest.mark.slow
@pytest.mark.parametrize("spelling", ["", "NA", "N/A", "null"])
def test_a_missing_label_among_numbers(tmp_path, spelling):
    gaps = FRAME.index % 4 == 0
    saved = FRAME.assign(gate=FRAME["gate"].astype(object).mask(gaps, spelling))
    expected = FRAME.assign(gate=FRAME["gate"].mask(gaps))
    jobs.assert_explains(run(tmp_path, saved.to_csv()), expected)


def test_a_row_with_an_extra_cell_is_named(tmp_path):
    lines = csv().splitlines()
    lines[40] += ",x"
    with pytest.raises(daskshap.InputError, match=r"rows\.csv: line 41 "):
        run(tmp_path, "\n".join(lines))


def test_a_file_of_one_newline_is_named(tmp_path):
    with pytest.raises(daskshap.InputError, match=r"rows\.csv.*(line 1|no rows)"):
        run(tmp_path, "\n")


SUMS = FRAME[["temp", "wind", "hour", "noise"]].sum().to_dict()


@pytest.mark.slow
@pytest.mark.parametrize(
    "last", [SUMS | {"id": "Total"}, SUMS, {"id": "Grand total:"}, SUMS | {"carrier": "Summe"}]
)
@pytest.mark.parametrize("spelling", [{}, {"sep": ";", "decimal": ","}])
def test_a_closing_row_of_totals_is_named(tmp_path, last, spelling):
    content = pd.concat([FRAME, pd.DataFrame([last])]).to_csv(index=False, **spelling)
    with pytest.raises(daskshap.InputError, match=r"rows\.csv.*line 62 .* totals.*Delete"):
        run(tmp_path, content + "\n")


def test_a_label_called_total_is_a_record(tmp_path):
    frame = FRAME.assign(carrier=FRAME["carrier"].mask(FRAME.index % 10 == 9, "Total"))
    assert run(tmp_path, frame.to_csv(index=False)).manifest["rows"] == 60
