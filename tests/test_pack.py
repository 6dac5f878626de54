"""ci/pack says what a node needs, and refuses a tree that needs a newer glibc than was asked for."""

import os
import shutil
import subprocess

import pytest
from conftest import ROOT

pytestmark = pytest.mark.skipif(not shutil.which("patchelf"), reason="patchelf is not installed: `make setup dist`")


def pack(build, tree, *plugins, **variables):
    home = tree / "lib/assay"
    home.mkdir(parents=True)
    for name in ("assay", "libassay.so.0", *plugins):
        shutil.copy(build / name, home)
    (tree / "bin").mkdir()
    (tree / "bin/assay").symlink_to("../lib/assay/assay")
    return subprocess.run(
        [ROOT / "ci/pack", tree], env=os.environ | variables, capture_output=True, text=True, check=False
    )


def test_a_tree_that_needs_a_newer_glibc_is_not_packed(build, tmp_path):
    done = pack(build, tmp_path / "tree", NEWEST_GLIBC="2.5")
    assert done.returncode == 1 and "glibc 2.5 was asked for, but these need 2." in done.stderr
    assert not (tmp_path / "tree.tar.gz").exists()


def test_comgr_is_packed_or_named(build, tmp_path):
    if not (build / "plugins/hip.so").exists():
        pytest.skip("there is no hipcc")
    tree = tmp_path / "tree"
    assert pack(build, tree, "plugins/hip.so").returncode == 0
    is_packed = any(tree.glob("lib/assay/libraries/libamd_comgr.so*"))
    assert is_packed != ("An AMD card also needs libamd_comgr.so." in (tree / "README").read_text())
