import logging

from tests import jobs

LOGGER = logging.getLogger("daskshap")


def test_messages_show_by_default_and_can_be_silenced(tmp_path, table, monkeypatch, capsys):
    monkeypatch.setattr(logging.getLogger(), "handlers", [])  # as where logging is not set up
    jobs.run(tmp_path)
    assert "600 to explain" in capsys.readouterr().err
    LOGGER.setLevel(logging.WARNING)
    try:
        jobs.run(tmp_path)
    finally:
        LOGGER.setLevel(logging.INFO)
    assert capsys.readouterr().err == ""


def test_a_hosts_handler_takes_them_over(tmp_path, table, caplog, capsys):
    jobs.run(tmp_path)
    assert "600 to explain" in caplog.text
    assert capsys.readouterr().err == ""
