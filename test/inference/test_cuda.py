import subprocess
import sys
from pathlib import Path

import pytest
import torch


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_captured_graph_gives_the_cpus_raw_tensors():
    check = subprocess.run(
        [sys.executable, "-m", "benchmarks.check_cuda"], cwd=Path(__file__).parents[2]
    )
    assert check.returncode == 0
