from pathlib import Path

import pytest
import torch

from storian.models import device
from storian.models.device import is_cpu_bf16_supported, resolve_precision

CPU_INFO_PATH = Path("/proc/cpuinfo")


@pytest.mark.skipif(not CPU_INFO_PATH.is_file(), reason="needs Linux")
def test_cpu_bf16_detection_matches_the_cpu_flags():
    """The contract with torch's private CPU feature check."""
    assert is_cpu_bf16_supported() is ("avx512_bf16" in CPU_INFO_PATH.read_text().split())


@pytest.mark.parametrize(
    ("precision", "has_bf16", "expected"), [("auto", True, "bf16"), ("auto", False, "fp32"), ("fp16", True, "fp16")]
)
def test_auto_precision_is_bf16_only_with_hardware_support(monkeypatch, precision, has_bf16, expected):
    monkeypatch.setattr(device, "is_cpu_bf16_supported", lambda: has_bf16)
    assert resolve_precision(precision, torch.device("cpu")) == expected
