"""How `./dev bench` chooses what to run, and what it does without its optional peers."""

import pytest

from bench.peers import installs
from bench.processes import Unavailable
from bench.suites import choose
from bench.suites.peers import peers


def chosen(*names):
    return {name: list(each.chosen) for name, each in choose(names, ["yunet"]).items()}


def test_a_model_narrows_the_named_benchmarks_or_brings_in_its_own():
    assert chosen("policy", "yunet") == {"workloads": ["policy"], "published": ["yunet"]}
    assert chosen("floors", "peers", "yunet") == {"floors": [], "peers": ["yunet"]}
    with pytest.raises(ValueError, match="polcy"):
        chosen("polcy")


def test_each_missing_peer_is_skipped_with_its_reason(folder, monkeypatch):
    monkeypatch.setattr(installs, "PEERS", folder / "build/peers")
    (installs.PEERS / "openvino/openvino-1.2.dist-info").mkdir(parents=True)
    assert installs.openvino() == installs.Install(installs.PEERS / "openvino/openvino", "1.2")

    (installs.PEERS / "openvino.log").write_text("No space left on device")
    with pytest.raises(Unavailable, match=r"openvino\.log"):
        installs.openvino()
    (remark,) = peers(lab=None)
    for reason in "OpenVINO: pip could not", "AOTInductor: it is not", "TL2cgen: it is not":
        assert f"Skipped {reason}" in remark
