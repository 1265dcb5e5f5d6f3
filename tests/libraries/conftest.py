import pytest
from checked_programs import shared_cache
from library_runs import Runs


@pytest.fixture
def runs(tmp_path, tmp_path_factory):
    return Runs(tmp_path, shared_cache(tmp_path_factory))
