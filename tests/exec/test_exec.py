"""`ringside exec`. The expected answers are those of the same program without it."""

import os
import select
import shutil
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import onnx
import onnxruntime
import pytest

from tests.support import BUILD, RINGSIDE, SANITIZED, graph_model, node, random_array
from tests.support.onnxruntime import onnxruntime_headers

HERE = Path(__file__).parent
HANG_LIMIT = 60
X = random_array((1, 4))


def save(path, nodes, seed=0):
    weights = {"w": random_array((4, 3), seed=seed), "b": random_array((3,), seed=seed)}
    model = graph_model([node("Gemm", "obs w b", "h"), *nodes], {"obs": X}, "y", weights, opset=17)
    model.ir_version = 8
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    if model.graph.output[0].type.HasField("tensor_type"):
        model.graph.output[0].type.tensor_type.ClearField("shape")
    del model.graph.value_info[:]
    onnx.save(model, path)
    return path


def policy(path, seed=0):
    return save(path, [node("Elu", "h", "y")], seed)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """With the oldest header: a program and a plugin on the wheel's library, and a program on the
    header's own, if that is there."""
    folder, headers = tmp_path_factory.mktemp("runner"), onnxruntime_headers()[0]
    (newest,) = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so*")
    (folder / "libonnxruntime.so.1").symlink_to(newest)
    prefix = next(parent for parent in headers.parents if (parent / "include").is_dir())
    for command in (
        ["c++", "-std=c++17", "-fPIC", "-c", "-isystem", headers, HERE / "runner.cpp"],
        ["c++", "runner.o", "-pthread", newest, f"-Wl,-rpath,{folder}", "-o", "newest"],
        ["c++", "runner.o", "-shared", newest, f"-Wl,-rpath,{folder}", "-o", "plugin.so"],
        ["cc", HERE / "plugin_host.c", "-ldl", "-o", "host"],
    ):
        subprocess.run(command, cwd=folder, check=True)
    forms = {"newest": [folder / "newest"], "plugin": [folder / "host", folder / "plugin.so"]}
    if (oldest := prefix / "lib/libonnxruntime.so").exists():
        linking = ["c++", "runner.o", "-pthread", oldest, f"-Wl,-rpath,{oldest.parent}"]
        subprocess.run([*linking, "-o", "oldest"], cwd=folder, check=True)
        forms["oldest"] = [folder / "oldest"]
    return forms


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RINGSIDE_SOCKET", str(tmp_path / "socket"))


def environment():
    """A sanitizer has to come before the library that is preloaded."""
    if not SANITIZED:
        return None
    names = [f"-print-file-name={name}" for name in ("libasan.so", "libstdc++.so")]
    libraries = [subprocess.check_output(["cc", name], text=True).strip() for name in names]
    options = "abort_on_error=1:detect_leaks=0"  # ONNX Runtime frees little at exit
    return os.environ | {"LD_PRELOAD": " ".join(libraries), "ASAN_OPTIONS": options}


class Program:
    def __init__(self, command):
        self._log = Path(f"program-{time.monotonic_ns()}.log")
        with self._log.open("w") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self.process = subprocess.Popen(command, env=environment(), text=True, **pipes)

    def send(self, order):
        print(order, file=self.process.stdin, flush=True)

    def receive(self):
        """Numbers, or an error's text."""
        assert select.select([self.process.stdout], [], [], HANG_LIMIT)[0]
        line = self.process.stdout.readline()
        assert line, self._log.read_text()
        return line if "error" in line else [*map(float, line.split())]

    def ask(self, order="tick 1"):
        self.send(order)
        return self.receive()

    def said(self):
        lines = self._log.read_text().splitlines()
        return [line.removeprefix("ringside: ") for line in lines if line.startswith("ringside: ")]

    def close(self):
        self.process.communicate(timeout=HANG_LIMIT)
        assert self.process.returncode == 0, self._log.read_text()


class Bench:
    """Starts programs and a runtime, and ends them."""

    def __init__(self, stack, command):
        self._stack, self.command, self.runtime = stack, command, None

    def _start(self, command):
        program = Program(command)
        self._stack.callback(program.process.kill)
        self._stack.callback(program.close)
        return program

    def plain(self, *arguments):
        return self._start([*self.command, *arguments])

    def under_exec(self, *arguments, ringside=RINGSIDE):
        return self._start([ringside, "exec", "--", *self.command, *arguments])

    def serve(self, *arguments):
        self.runtime = subprocess.Popen([RINGSIDE, "serve", *arguments])
        self._stack.callback(self.kill)
        until(lambda: b'"ready": true' in admin("list", "--json", check=False))

    def kill(self):
        self.runtime.kill()
        self.runtime.wait()


@pytest.fixture
def bench(built):
    with ExitStack() as stack:
        yield Bench(stack, built["newest"])


def admin(*arguments, check=True):
    return subprocess.run([RINGSIDE, *arguments], check=check, capture_output=True).stdout


def until(condition):
    give_up = time.monotonic() + HANG_LIMIT
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.02)


def assert_same(ours, theirs, *orders):
    for order in orders or ["tick 1"]:
        found, expected = ours.ask(order), theirs.ask(order)
        assert isinstance(expected, str) == order.startswith(("mis", "terminate")), expected
        assert found == (
            expected if isinstance(expected, str) else pytest.approx(expected, rel=1e-5, abs=1e-5)
        )


ORDERS = (
    *("tick 1", "tick 7", "tick 0", "tick 2", "fill 3", "threads 1", "fork 2", "tick 300"),
    *("misname 1", "misshape 1", "misfill 1", "terminate 1", "tick 1"),
)


@pytest.mark.parametrize("form", ["newest", "oldest", "plugin"])
def test_alone_it_runs_embedded(bench, built, form):
    if form not in built:
        pytest.skip("an older ONNX Runtime comes from conda-forge; install micromamba for ./dev")
    bench.command = built[form]
    path = policy("policy.onnx")
    ours = bench.under_exec(path)
    assert_same(ours, bench.plain(path), *ORDERS)
    assert ours.said() == ["policy.onnx runs embedded: no runtime is listening"]


def test_served_it_sees_an_update_and_a_rollback(bench):
    first, second = policy("policy.onnx"), policy("retrained.onnx", seed=1)
    bench.serve(f"walk={first}", "--state-dir=none")
    ours, old, new = bench.under_exec(first), bench.plain(first), bench.plain(second)
    assert_same(ours, old)
    admin("weights", "update", "walk", second)
    assert_same(ours, new, *ORDERS)
    assert ours.said() == ['policy.onnx is served as "walk"']

    later = bench.under_exec(first, "bytes")
    assert_same(later, new)
    assert later.said() == [
        'a model in memory is served as "walk", with other weights than the file\'s'
    ]

    admin("weights", "rollback", "walk")
    assert_same(ours, old)
    bystander = bench.under_exec(second)
    assert_same(bystander, new)
    assert bystander.said() == [
        "retrained.onnx runs embedded: the runtime does not serve this file"
    ]


def test_it_carries_on_across_restarts_and_never_with_older_weights(bench):
    first, second = policy("policy.onnx"), policy("retrained.onnx", seed=1)
    bench.serve(first)
    ours, old, new = bench.under_exec(first), bench.plain(first), bench.plain(second)
    assert_same(ours, old)
    bench.kill()
    assert_same(ours, old, "tick 1", "tick 5")
    assert "runs embedded for now" in ours.said()[1]

    bench.serve(first)
    until(lambda: ours.ask() and len(ours.said()) == 3)
    admin("weights", "update", "policy", second)
    assert_same(ours, new)
    bench.kill()
    ours.send("tick 1")
    until(lambda: len(ours.said()) == 4)
    bench.serve(first)
    assert ours.receive() == pytest.approx(new.ask(), rel=1e-5, abs=1e-5)
    assert "waits for the runtime" in ours.said()[3] and "is served" in ours.said()[4]


def test_a_model_that_is_served_with_another_signature_is_passed_over(bench):
    path = policy("policy.onnx")
    bench.serve(path, "--window", "obs:0=1")
    ours = bench.under_exec(path)
    assert_same(ours, bench.plain(path))
    assert ours.said() == [
        'policy.onnx runs embedded: the runtime\'s "policy" has other inputs or outputs'
    ]


def test_an_output_whose_size_depends_on_values_gets_room(bench):
    nodes = [
        node("NonZero", "obs", "places"),
        node("Cast", "places", "y", to=onnx.TensorProto.FLOAT),
    ]
    path = save("places.onnx", nodes)
    ours = bench.under_exec(path)
    assert_same(ours, bench.plain(path), "tick 1", "tick 3000", "tick 2")
    assert len(ours.said()) == 1


ZIP_MAP = node("ZipMap", "h", "y", domain="ai.onnx.ml", classlabels_int64s=[-1, 0, 1])


@pytest.mark.parametrize(
    ("nodes", "option", "words"),
    [
        ([node("Relu", "h", "y")], "provider", "stays with ONNX Runtime: it has a provider"),
        ([node("Relu", "h", "y")], "absent-provider", "runs embedded"),
        ([node("Relu", "h", "y")], "profile", "stays with ONNX Runtime: it is being profiled"),
        ([ZIP_MAP], "", 'stays with ONNX Runtime: output "y" is not a tensor'),
        ([node("RandomUniformLike", "h", "y", seed=1.0)], "", "it draws random numbers"),
        ([node("Det", "h", "y")], "", "Det"),
    ],
)
def test_what_is_not_covered_stays_with_the_real_library(bench, nodes, option, words):
    path = save("model.onnx", nodes)
    ours = bench.under_exec(path, option)
    assert_same(ours, bench.plain(path, option), "tick 3")
    (line,) = ours.said()
    assert words in line


def test_a_binding_is_answered_by_the_real_library_which_is_said_once(bench):
    path = policy("line\nbreak.onnx")
    ours = bench.under_exec(path)
    assert_same(ours, bench.plain(path), "bind 2", "bind 1", "tick 1")
    assert [line.split()[:2] for line in ours.said()] == [
        ["line", "break.onnx"],
        ["line", "break.onnx:"],
    ]
    assert "RunWithBinding" in ours.said()[1]


def test_it_works_from_a_folder_with_a_space(bench):
    folder = Path("my robot").resolve()
    (folder / "bin").mkdir(parents=True)
    for library in BUILD.glob("runtime/embedded/**/libringside-*.so"):
        shutil.copy(library, folder)
    path = policy("policy.onnx")
    ours = bench.under_exec(path, ringside=shutil.copy(RINGSIDE, folder / "bin"))
    assert_same(ours, bench.plain(path))
    assert "runs embedded" in ours.said()[0]


def test_any_other_program_runs_as_it_is():
    script = 'echo "$RINGSIDE_SOCKET" "$1"; exit 7'
    command = [RINGSIDE, "exec", "--socket", "mine", "--", "sh", "-c", script, "sh", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, env=environment())
    assert (result.returncode, result.stdout, result.stderr) == (
        7,
        f"{Path.cwd()}/mine --help\n",
        "",
    )
    result = subprocess.run([RINGSIDE, "exec", "./absent"], capture_output=True, text=True)
    assert result.returncode == 1 and "cannot run ./absent" in result.stderr
