"""A quick, seeded run of the fuzz targets. `./dev fuzz` runs them at length under the sanitizers."""

import subprocess

import pytest
from harness import BUILD
from run import TARGETS
from seeds import write_seeds

ROUNDS = 1500


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    root = tmp_path_factory.mktemp("seeds")
    write_seeds(root)
    return root


@pytest.mark.parametrize("target", TARGETS)
def test_a_mutated_file_opens_or_gets_an_error(target, seeds):
    files = sorted((seeds / target).iterdir())
    done = subprocess.run(
        [BUILD / "tests/mutate", target, str(ROUNDS), *files], capture_output=True, text=True, check=False, timeout=600
    )
    assert done.returncode == 0, done.stderr
    whole, opened = map(int, done.stdout.split())
    assert whole == len(files)
    assert 0 < opened < ROUNDS * len(files)
