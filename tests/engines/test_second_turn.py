"""Tasks whose worker lost its storage are tried again, unless all of them have."""

import pytest

from daskshap.engines.engine import Remote, runner
from daskshap.errors import RunError, StorageError


class Here(Remote):
    def execute(self, tasks):
        for at, task in enumerate(tasks):
            yield at, runner()(task)


@pytest.fixture
def failing(tmp_path):
    def task_that_fails(times):
        def task(number):
            with (tmp_path / str(number)).open("a") as tries:
                tries.write(".")
            if (tmp_path / str(number)).stat().st_size <= times(number):
                raise StorageError("storage failed")
            return -number

        return task

    return task_that_fails


def test_results_keep_their_places(failing):
    task = failing(lambda number: number in (1, 3))
    assert Here().gather(task, range(5)) == [0, -1, -2, -3, -4]


def test_there_is_no_third_turn(failing):
    with pytest.raises(RunError, match="storage failed"):
        Here().gather(failing(lambda number: 2 * (number == 3)), range(5))


def test_storage_that_is_down_for_all_ends_the_run_early(tmp_path, failing):
    with pytest.raises(RunError, match="storage failed"):
        Here().gather(failing(lambda _: 1), range(100))
    assert len(list(tmp_path.iterdir())) < 20
