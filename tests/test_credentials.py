"""No part of a URL's credentials is stored or shown."""

import pytest

import daskshap
from daskshap.errors import first_line, refuse_credentials, with_cause
from tests import jobs

URLS = [
    "http://SECRET@127.0.0.1:1/m.json",
    "http://user:SECRET@127.0.0.1:1/m.json",
    "http://user:x/y@SECRET@127.0.0.1:1/m.json",
    "http://127.0.0.1:1/m.json?SECRET",
    "http://127.0.0.1:1/m.json#token=SECRET",
    "memory://bucket/m.json?sig=SECRET",
    "zip://m.json::http://SECRET@127.0.0.1:1/all.zip",
]
KEYS = ["model__path", "data__path", "output__path", "explainer__background", "cluster__address"]


@pytest.mark.parametrize("url", [*URLS, "http://user:a SECRET@127.0.0.1:1/m.json"])
def test_every_way_in_refuses_them_unseen(tmp_path, url):
    ways = [lambda key=key: jobs.run(tmp_path, **{key: url}) for key in KEYS]
    ways += [lambda way=way: way(url) for way in (daskshap.Explainer, daskshap.open_results)]
    for way in [*ways, lambda: daskshap.run(url)]:
        with pytest.raises(daskshap.InputError, match="credentials") as raised:
            way()
        assert "SECRET" not in str(raised.value)


@pytest.mark.parametrize("url", URLS)
def test_another_librarys_error_is_shown_without_them(url):
    for shown in (first_line, with_cause):
        said = shown(OSError(f"cannot get '{url}' today"))
        assert "SECRET" not in said and said.endswith("' today")


def test_names_that_only_look_like_them_pass():
    for url in (
        "abfss://container@account.dfs.core.windows.net/rows",
        "s3://bucket/team@example/day-?.parquet",
        "http://127.0.0.1:8000/credit@3.json",
        "models:/credit@champion",
        "/data/a@b:c?d=e",
    ):
        assert refuse_credentials(url) is None
