import importlib.util

# `./dev test torch` runs it, in an environment that has PyTorch.
collect_ignore = [] if importlib.util.find_spec("torch") else ["test_torch_packages.py"]
