"""A scenario's `kernel`. These build in the cache's tree, whatever NETLAPSE_KERNEL says."""

import re
import shutil

from tests.scenarios import host
from tests.support import EXAMPLES, require

EXAMPLE = EXAMPLES / "own-kernel"


def test_a_patched_kernel_runs_beside_the_stock_one_and_goes_into_checkpoints_and_packs(lab):
    require("iperf3")
    shutil.copytree(EXAMPLE, lab.folder, dirs_exist_ok=True)
    result = lab.run(lab.folder / "own-kernel.yaml", "--checkpoint-at", "18s")
    stubborn, cubic = (
        float(re.search(r"([\d.]+) Mbits", result.output(it, "upload"))[1])
        for it in ("stubborn", "cubic")
    )
    assert stubborn > 2 * cubic > 0
    assert list(result.summary["own_kernels"]) == ["stubborn"]
    assert result.summary["own_kernels"]["stubborn"] != result.summary["kernel"]

    (lab.folder / "stubborn.patch").unlink()
    no_cache = {"NETLAPSE_CACHE": str(lab.folder / "empty")}
    resumed = lab.netlapse("resume", result.out, "--out", "r.out", out="r.out", env=no_cache)
    assert resumed.digest == result.digest
    assert resumed.summary["own_kernels"] == result.summary["own_kernels"]

    lab.netlapse("pack", result.out, "--out", "own.pack")
    unpacked = lab.netlapse("run", "own.pack", "--out", "p.out", out="p.out", env=no_cache)
    assert unpacked.digest == result.digest


def test_a_patch_that_does_not_apply_is_the_scenarios_fault(lab):
    patch = (EXAMPLE / "stubborn.patch").read_text().replace("CONFIG_TCP_CONG", "CONFIG_OTHER")
    lab.write(patch, "old.patch")
    scenario = {"kernel": {"patches": "old.patch"}, "hosts": {"a": host("true")}}
    errors = lab.run(scenario, status=2).stderr
    assert "applying old.patch" in errors
    assert "Hunk #1 FAILED" in errors
