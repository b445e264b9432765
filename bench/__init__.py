"""Ringside's benchmarks, beside their peers. `./dev bench` runs them."""

import os

# Both must be set before their libraries load: no report to the peer's makers, and no BLAS threads
# that spin beside a measurement.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENBLAS_NUM_THREADS"] = "1"
