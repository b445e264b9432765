"""Models of one node each, at any size: at least one for each operator that ONNX Runtime shares."""

from . import classical, control, quantized, standard

NODES = standard.NODES | control.NODES | classical.NODES | quantized.NODES
