import os

import pytest

from tests.support.package import CAN_IMPORT

if CAN_IMPORT:
    import ringside
    from tests.python import samples
else:
    collect_ignore_glob = ["test_python_*.py"]  # test_package_build.py says why


@pytest.fixture(scope="session")
def model_files(tmp_path_factory):
    return samples.write_all(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="session")
def shared_runtime(model_files):
    with ringside.serve(wait="sleep") as runtime:
        for name, path in model_files.items():
            runtime.load(name, path, **samples.OPTIONS.get(name, {}))
        yield runtime


@pytest.fixture
def client(shared_runtime):
    """For tests that change no model."""
    with ringside.connect(shared_runtime.socket) as connected:
        yield connected


@pytest.fixture
def runtime(model_files):
    """A runtime of the test's own."""
    with ringside.serve(model_files["affine"], wait="sleep") as private:
        yield private


@pytest.fixture
def freezer(runtime):
    stopper = samples.Freezer(runtime.list()["pid"])
    yield stopper
    stopper.thaw()


@pytest.fixture
def descriptor_count():
    return lambda: len(os.listdir("/proc/self/fd"))
