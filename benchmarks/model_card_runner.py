"""Run the code in an export's model card, in a process that cannot import Storian."""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from storian.audio.constants import Waveform

SCRIPT_TEMPLATE = """
import json, sys, numpy
sys.modules["storian"] = None
model_directory = sys.argv[1]
{model_card_code}
print(json.dumps([transcribe(waveform) for waveform in numpy.load(sys.argv[2]).values()]))
"""


def run_model_card_code(export_directory: Path, waveforms: Iterable[Waveform]) -> list[str]:
    """Return the text that the card's `transcribe` function gives for each waveform."""
    (code,) = re.findall(r"```python\n(.*)```", (export_directory / "README.md").read_text("utf-8"), re.DOTALL)
    with tempfile.TemporaryDirectory() as directory:
        np.savez(waveforms_path := Path(directory, "waveforms.npz"), *waveforms)
        script = SCRIPT_TEMPLATE.format(model_card_code=code)
        output = subprocess.check_output([sys.executable, "-c", script, export_directory, waveforms_path])
    return list(json.loads(output))
