"""Help, wrong usage and the exit status."""

import re
import subprocess

import pytest

from tests.cli.support import assert_mentions, assert_policy_output, failure, help_texts, weights
from tests.support import RINGSIDE, ROOT, ringside


def test_the_manual_has_every_command_and_option():
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    helps = dict(help_texts())
    assert {("serve",), ("weights", "rollback"), ("streams", "wait")} <= helps.keys()
    for path, text in helps.items():
        assert f"ringside {' '.join(path)}" in manual
        for key in re.findall(r"^  --([\w-]+)", text, re.MULTILINE):
            assert f"--{key}" in manual or f"`{key}`" in manual, (path, key)


def test_ways_to_ask_for_help():
    text = ringside("weights", "swap", "--help")
    assert text == ringside("help", "weights", "swap") == ringside("weights", "-h", "swap", "x")


def test_version():
    assert re.fullmatch(r"ringside \d+\.\d+\.\d+\n", ringside("--version"))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "give a command"),
        ("weights", "update"),
        ("sevre", 'did you mean "serve"'),
        ("weights swop policy", 'did you mean "swap"'),
        ("list --jsno", "did you mean --json"),
        ("list -json", "did you mean --json"),
        ("list extra", '"extra"'),
        ("list --socket", "--socket needs a value"),
        ("list --socket --json", "--socket needs a value"),
        ("list --json=maybe", '"maybe"'),
        ("list --timeout soon", '"soon" is not a duration'),
        ("inspect", "FILE"),
        ("inspect policy.onnx --planner gredy", '--planner: "gredy"'),
        ("run", "--file"),
        ("run policy obs.npy --state a=b", "--state needs --file"),
        ("serve --wait spinn", 'did you mean "spin"'),
        ("serve --json", "unknown option --json"),
        ("serve --cpus 3-1", '--cpus: "3-1"'),
        ("serve --state a=b", "none is named"),
        ("serve =policy.onnx", "cannot name a model"),
        ("serve policy=", "names no file"),
        ("load policy.onnx --instances 0", "--instances"),
        ("weights update policy", "NAME FILE"),
        ("weights swap policy --on-swap kep", 'did you mean "keep"'),
        ("weights swap policy --generation 0", "--generation"),
        ("weights fold policy --partial", "unknown option --partial"),
        ("streams create fast --fifo 100", "--fifo"),
        ("top --interval 0", "at least 10ms"),
        ("metrics --json --output a.prom", "--output"),
        ("doctor --cpus all", '"all"'),
    ],
)
def test_wrong_usage(words, cause):
    assert_mentions(failure(*words.split(), status=2), cause, "--help")


@pytest.mark.parametrize(
    "words",
    [
        "run obs.npy --output-dir out --file policy.onnx",
        "run --file=policy.onnx --output-dir=out obs.npy",
        "--output-dir out --file policy.onnx run -- obs.npy",
    ],
)
def test_flags_can_stand_anywhere(words):
    ringside(*words.split())
    assert_policy_output(weights(1), "out/output_0.npy")


def test_a_report_that_cannot_be_written_is_a_failure():
    with open("/dev/full", "w") as full:
        done = subprocess.run([RINGSIDE, "doctor"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert_mentions(done.stderr, "No space left")
