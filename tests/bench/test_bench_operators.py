"""What the benchmark of single operators covers."""

import re
from pathlib import Path

from bench.cases import open_session
from bench.suites.operators import summary
from bench.workloads.operators import NODES
from bench.workloads.operators.node import Operands

MANUAL = Path(__file__).parents[2] / "docs/operators.md"
NOT_IN_ONNX_RUNTIME = {"Expm1", "GeGLU", "GroupedMatMul", "Log1p", "LogCumSumExp", "SwiGLU"}


def test_each_operator_has_a_row_that_the_peer_runs():
    nodes = [make(Operands(16)) for make in NODES.values()]
    served = set(re.findall(r"^\| ([A-Z]\w+) \|", MANUAL.read_text(), re.MULTILINE))
    assert served - {node.operator for node in nodes} == NOT_IN_ONNX_RUNTIME
    for node in nodes:
        answers = open_session(node.model(is_dynamic=True).SerializeToString()).run(None, node.feed)
        assert len(answers) == node.outputs


def test_the_summary_counts_a_row_by_its_worst_column():
    text = summary({"Abs": [0.5, 0.125], "Tan": [0.5, 2.0]})
    assert "Of 2 rows, 1 take over 1.25 times" in text
    assert "are 0.500x, 0.500x" in text and "`Tan` 2.00x, `Abs` 0.500x" in text
