"""The peers beside ONNX Runtime. Each is set up in several ways, of which the fastest counts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import onnx

from ..cases import Case
from ..lab import Lab, Side
from ..workloads import SHAPES
from ..workloads.shapes import REFERENCE, Forest
from . import installs

Settings = Mapping[str, Any]

FROZEN: Settings = {
    "freezing": True,
    "cpp.threads": 1,
    "cpp.enable_floating_point_contract_flag": "fast",
    "aot_inductor.compile_wrapper_opt_level": "O3",
}
AUTOTUNED: Settings = {
    **FROZEN,
    "max_autotune": True,
    "max_autotune_gemm_backends": "CPP,ATEN",
    "aot_inductor.allow_stack_allocation": True,
}


@dataclass(frozen=True)
class Peer:
    name: str
    install: Callable[[], installs.Install]  # raises Unavailable
    takes: Callable[[Case], bool]
    start: Callable[[Lab, Case, Settings], Side]  # raises BenchmarkError
    ways: Sequence[Settings]


def is_network(case: Case) -> bool:
    return all(node.domain != "ai.onnx.ml" for node in onnx.load(case.peer_model).graph.node)


def is_reference_network(case: Case) -> bool:
    return case.name in REFERENCE and not is_forest(case)


def is_forest(case: Case) -> bool:
    return isinstance(SHAPES.get(case.name), Forest)


def start_openvino(lab: Lab, case: Case, settings: Settings) -> Side:
    """It is faster on a model whose inputs have fixed shapes."""
    model, fixed = onnx.load(case.peer_model), lab.scratch / f"{case.name}-fixed.onnx"
    for each in model.graph.input:
        if each.name in case.inputs:
            element, shape = each.type.tensor_type.elem_type, case.inputs[each.name].shape[1:]
            each.type.CopyFrom(onnx.helper.make_tensor_type_proto(element, shape))
    onnx.save(model, fixed)
    library = next(installs.openvino().folder.glob("libs/libopenvino_c.so*"))
    return lab.peer("openvino", case, library=library, model=fixed, **settings)


def start_package(lab: Lab, case: Case, settings: Settings) -> Side:
    package = installs.package_compiler().compile(case.model, settings)
    return lab.peer("package", case, library=installs.torch().folder, model=package)


def start_trees(lab: Lab, case: Case, settings: Settings) -> Side:
    return lab.peer("tl2cgen", case, model=installs.tree_compiler().compile(case.model, settings))


PEERS = [
    Peer("OpenVINO", installs.openvino, is_network, start_openvino, [{"copies": 0}, {"copies": 1}]),
    Peer("AOTInductor", installs.torch, is_reference_network, start_package, [FROZEN, AUTOTUNED]),
    Peer("TL2cgen", installs.tl2cgen, is_forest, start_trees, [{"quantize": 0}, {"quantize": 1}]),
]
