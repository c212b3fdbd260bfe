import os
import subprocess
import sys

import pytest


@pytest.mark.slow
@pytest.mark.parametrize(
    ("device", "expected"), [("cuda", "cannot be used: torch"), ("gpu", "one of auto, cpu, cuda, mps")]
)
def test_unusable_device_is_an_error_with_its_cause(device, expected):
    program = (
        "from storian.utils.logging import configure_logging, exit_on_user_error\n"
        "from storian.models.device import get_device\n"
        "with configure_logging(), exit_on_user_error(): get_device()"
    )
    environment = os.environ | {"STORIAN_DEVICE": device, "CUDA_VISIBLE_DEVICES": ""}
    result = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert result.returncode and expected in result.stderr and "Traceback" not in result.stderr
