"""MODEL LIBRARY SETTINGS: compiles a forest with TL2cgen, which must be on the Python path."""

import importlib
import json
import sys
from pathlib import Path

import numpy as np

treelite, tl2cgen = map(importlib.import_module, ["treelite", "tl2cgen"])

source, library, settings = Path(sys.argv[1]), Path(sys.argv[2]), json.loads(sys.argv[3])
model = treelite.frontend.load_lightgbm_model(source.with_suffix(".txt"))

# Rows like those that are timed tell the compiler which way each branch tends to go.
rows = np.random.default_rng(1).standard_normal([10_000, model.num_feature])
annotations = library.with_suffix(".json")
tl2cgen.annotate_branch(model, tl2cgen.DMatrix(rows, dtype="float64"), annotations)
parameters = settings | {"annotate_in": str(annotations)}
tl2cgen.export_lib(model, "gcc", library, parameters, options=["-march=native"])
