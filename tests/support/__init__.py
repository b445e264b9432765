"""Builds ONNX models, runs them natively, and compares the answers with ONNX Runtime's."""

from .compare import assert_close, check, check_node, reference
from .machine import BUILD, ISAS, RINGSIDE, ROOT, SANITIZED, SHARED_MODELS, needs_shared_models
from .models import Constant, graph_model, node, node_model, random_array
from .runner import RunError, refusal, ringside, run

__all__ = [
    "BUILD",
    "ISAS",
    "RINGSIDE",
    "ROOT",
    "SANITIZED",
    "SHARED_MODELS",
    "Constant",
    "RunError",
    "assert_close",
    "check",
    "check_node",
    "graph_model",
    "needs_shared_models",
    "node",
    "node_model",
    "random_array",
    "reference",
    "refusal",
    "ringside",
    "run",
]
