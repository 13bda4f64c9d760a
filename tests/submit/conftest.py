import pytest

from tests import jobs
from tests.submit import sge_cluster, slurm_cluster


@pytest.fixture
def awkward(tmp_path):
    """A job in a folder whose name a shell would misread."""
    folder = tmp_path / "it's $(touch oops) 100% #1"
    jobs.write_days(folder / "data", jobs.rows())
    jobs.job_file(folder)
    return folder


@pytest.fixture(scope="module")
def slurm():
    with slurm_cluster.cluster() as env:
        yield env


@pytest.fixture
def sge(network):
    return sge_cluster.GridEngine(network)
