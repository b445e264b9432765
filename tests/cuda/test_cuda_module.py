"""The real module and the bundle, as far as they go without a GPU."""

import json
import os
import re
import subprocess
import sys

import pytest

from tests.cuda import make_bundle
from tests.cuda.make_bundle import MODULE
from tests.support import BUILD, RINGSIDE, SANITIZED, RunError, ringside

needs_module = pytest.mark.skipif(not MODULE.exists(), reason="this build has no CUDA module")

# Either there is no driver, or it shows no GPU.
HIDDEN = {"CUDA_VISIBLE_DEVICES": "", "RINGSIDE_CUDA_MODULE": ""}
NO_GPU = "no NVIDIA driver|no device cuda:0"


def refusal(command, model):
    arguments = [command, "inspect", model, "--device=cuda", "--backend=native"]
    done = subprocess.run(arguments, env=os.environ | HIDDEN, capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    return done.stderr


def test_without_a_gpu_loading_fails_clearly(case):
    expected = NO_GPU if MODULE.exists() else "no CUDA module"
    assert re.search(expected, refusal(RINGSIDE, case("signal").model))


@needs_module
def test_the_installed_command_finds_its_module(case, tmp_path):
    install = ["meson", "install", "-C", BUILD, "--no-rebuild", "--quiet", "--destdir", tmp_path]
    subprocess.run(install, check=True)
    (command,) = tmp_path.rglob("bin/ringside")
    assert re.search(NO_GPU, refusal(command, case("signal").model))


@needs_module
def test_the_module_has_code_for_each_architecture():
    assert {b"80", b"87", b"90"} <= set(re.findall(rb"-arch sm_(\d+)", MODULE.read_bytes()))


def test_the_command_does_not_link_cuda():
    assert "libcu" not in subprocess.check_output(["ldd", RINGSIDE], text=True)


@pytest.mark.parametrize(
    ("module", "words"), [("/absent.so", "cannot load"), ("libm.so.6", "is not the CUDA module")]
)
def test_a_wrong_module_is_refused(case, module, words):
    with pytest.raises(RunError, match=words):
        ringside(
            "inspect", case("signal").model, "--device=cuda", env={"RINGSIDE_CUDA_MODULE": module}
        )


@pytest.mark.skipif(SANITIZED, reason="the bundle is made from the release build")
def test_the_bundle_runs_against_the_double(tmp_path):
    folder = tmp_path / "bundle"
    assert make_bundle.make(folder, ["large_products"]) < make_bundle.SIZE_LIMIT
    subprocess.run([sys.executable, "run.py", "--double"], cwd=folder, check=True)
    outcomes = json.loads((folder / "results.json").read_text())["checks"]
    assert outcomes["large_products"] == outcomes["a_window_slides"] == "passed"
    assert outcomes["memcheck"].startswith("skipped")
