"""Ringside's benchmarks, beside their peers. `./dev bench` runs them."""
