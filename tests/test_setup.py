"""ci/setup on make-believe machines: every tool is a stand-in, and a package is a file in a folder.

The build must agree with it on which CUDA toolkit is too old.
"""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
SETUP = ROOT / "ci/setup"
MAIN = {"gcc", "libc6-dev", "pkg-config", "libxml2-dev", "libjansson-dev", "libhwloc-dev"}
MAIN |= {"libdlpack-dev", "librandom123-dev"}
EMULATOR = {"g++", "libboost-context-dev"}
FLEET = {"openmpi-bin", "chromium", "fonts-liberation", "poppler-utils"}
ROCM = {"hipcc", "libamdhip64-dev", "rocm-device-libs"}

# Installing a package marks it as installed, and copies what CONTENTS has for it.
APT = r"""
[[ $* == *--simulate* ]] || echo "$*" >>"$SETUP_ROOT/apt.log"
[[ $* == *update ]] && { : >"$SETUP_ROOT/lists"; rm -f "$SETUP_ROOT/stale"; exit; }
[[ -e $SETUP_ROOT/lists ]] || exit 100
while [[ $1 != install ]]; do shift; done
for package in "${@:2}"; do [[ ! -e $SETUP_ROOT/unavailable/$package ]] || exit 100; done
[[ $* == *--simulate* ]] && exit
[[ ! -e $SETUP_ROOT/stale ]] || exit 100
for package in "${@:2}"; do
    [[ $package == -* ]] || : >"$SETUP_ROOT/installed/$package"
    [[ ! -d $SETUP_ROOT/contents/$package ]] || cp -r "$SETUP_ROOT/contents/$package/." "$SETUP_ROOT"
done
exit 0
"""
COMPILER = r"""
installed=$SETUP_ROOT/installed
case $1 in
-print-file-name=*) echo "$installed/libopenblas0"; exit ;;
-dumpversion) echo 15.0.7; exit ;;
esac
[[ $* != *fuzzer* || -e $installed/libclang-rt-dev || -e $installed/libclang-rt-15-dev ]] || exit 1
case ${0##*/}:$(<"${!#}") in
clang*omp.h*) package=libomp-dev ;;
*omp.h*) package=libc6-dev ;;
*libxml*) package=libxml2-dev ;;
*jansson*) package=libjansson-dev ;;
*hwloc*) package=libhwloc-dev ;;
*dlpack*) package=libdlpack-dev ;;
*Random123*) package=librandom123-dev ;;
*criterion*) package=libcriterion-dev ;;
*boost*) package=libboost-context-dev ;;
*hip_runtime*) package=libamdhip64-dev ;;
esac
[[ -e $installed/$package ]]
""".lstrip()
APT_CACHE = '[[ -e $SETUP_ROOT/lists ]] && printf "Package: nvidia-cuda-toolkit\\nVersion: {}-3\\n"'
NVCC = 'echo "Cuda compilation tools, release {0}, V{0}.89"'
CONTENTS = {
    "gcc": ("bin/cc", COMPILER),
    **{name: (f"bin/{name}", COMPILER) for name in ["g++", "clang", "clang-tidy", "hipcc"]},
    "pkg-config": ("bin/pkg-config", "echo -lsomething"),
    "python3-venv": ("bin/python3", ""),
    "libxml2-utils": ("bin/xmllint", ""),
    "openmpi-bin": ("bin/ompi_info", ""),
    "chromium": ("bin/chromium", ""),
    "poppler-utils": ("bin/pdftotext", ""),
    "clang-format": ("bin/clang-format", ""),
    "nvidia-cuda-toolkit": ("bin/nvcc", NVCC.format("12.0")),
}


class Machine:
    def __init__(self, root, packages=MAIN, system="ID=debian", user=0):
        self.root = root
        self.write("etc/os-release", system)
        self.write("lists")
        self.script("bin/apt-get", APT)
        self.script("bin/apt-cache", APT_CACHE.format("12.0.140"))
        self.script("bin/id", f"echo {user}")
        for tool in ["dirname", "mktemp", "rm", "cp", "env", "grep"]:
            (root / "bin" / tool).symlink_to(shutil.which(tool))
        for package, (path, body) in CONTENTS.items():
            self.script(f"contents/{package}/{path}", body)
        (root / "installed").mkdir()
        for package in packages:
            self.write(f"installed/{package}")
            if package in CONTENTS:
                self.script(*CONTENTS[package])

    def write(self, path, text=""):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)

    def script(self, path, body):
        self.write(path, f"#!/bin/bash\n{body}\n")
        (self.root / path).chmod(0o755)

    def packages(self):
        return {path.name for path in (self.root / "installed").iterdir()}

    def setup(self, *goals, **variables):
        before = self.packages()
        self.write("apt.log")
        environment = {"PATH": str(self.root / "bin"), "SETUP_ROOT": str(self.root), **variables}
        run = subprocess.run([SETUP, *goals], env=environment, capture_output=True, text=True)
        run.added = self.packages() - before
        run.apt = ["update" if "update" in line else "install" for line in (self.root / "apt.log").open()]
        return run


def test_a_fresh_machine_gets_the_main_job_without_python_and_then_nothing(tmp_path):
    machine = Machine(tmp_path, packages=[], system='ID=linuxmint\nID_LIKE="ubuntu debian"')
    (tmp_path / "lists").unlink()
    first, second = machine.setup("check"), machine.setup("check")
    assert (first.returncode, first.added, first.apt) == (0, MAIN, ["update", "install"])
    assert (second.returncode, second.apt, second.stdout, second.stderr) == (0, [], "", "")


def test_only_what_is_missing_is_installed_with_no_update(tmp_path):
    run = Machine(tmp_path, MAIN - {"libjansson-dev"}).setup()
    assert (run.returncode, run.apt) == (0, ["install"])
    assert (tmp_path / "apt.log").read_text().endswith("--no-remove libjansson-dev\n")


def test_stale_lists_are_updated(tmp_path):
    machine = Machine(tmp_path, MAIN - {"libhwloc-dev"})
    machine.write("stale")
    run = machine.setup()
    assert (run.returncode, run.added, run.apt) == (0, {"libhwloc-dev"}, ["install", "update", "install"])


@pytest.mark.parametrize(
    ("goal", "device", "expected"),
    [
        ("check", "cpu", set()),
        ("check", "emu32", EMULATOR),
        ("check", "hip:1", ROCM),
        ("check", "cuda:0", {"nvidia-cuda-toolkit"}),
        ("test", "", EMULATOR | FLEET | {"libcriterion-dev", "python3-venv", "libxml2-utils", "libopenblas0"}),
        ("bench", "", {"libopenblas0"}),
        ("lint", "", {"clang-format", "clang-tidy", "libomp-dev", "python3-venv", "libcriterion-dev"}),
        ("check-onnx", "", {"python3-venv"}),
        ("golden", "", {"python3-venv"}),
        ("fuzz", "", {"clang", "libclang-rt-dev", "libomp-dev"}),
        ("coverage", "", EMULATOR),
        ("check-sanitized", "", EMULATOR),
        ("emu64", "", EMULATOR),
        ("hip", "", ROCM),
    ],
)
def test_each_goal_adds_its_own_needs(tmp_path, goal, device, expected):
    run = Machine(tmp_path).setup(goal, DEVICE=device)
    assert (run.returncode, run.added) == (0, expected), run.stderr


def test_the_fuzzer_runtime_matches_the_clang_that_is_there(tmp_path):
    assert Machine(tmp_path, MAIN | {"clang"}).setup("fuzz").added == {"libclang-rt-15-dev", "libomp-dev"}


@pytest.mark.parametrize(("node", "expected"), [("dev/kfd", ROCM), ("dev/nvidiactl", {"nvidia-cuda-toolkit"})])
def test_a_card_counts_only_when_no_device_is_named(tmp_path, node, expected):
    machine = Machine(tmp_path)
    machine.write(node)
    assert machine.setup("check", DEVICE="cpu").added == set()
    assert machine.setup("check").added == expected


@pytest.mark.parametrize(
    ("device", "compiler", "variable"),
    [
        ("cuda", "usr/local/cuda/bin/nvcc", "UNUSED"),
        ("cuda", "elsewhere/bin/nvcc", "CUDA_HOME"),
        ("hip", "opt/rocm/bin/hipcc", "UNUSED"),
        ("hip", "opt/rocm/bin/amdclang++", "UNUSED"),
        ("hip", "elsewhere/bin/hipcc", "ROCM_PATH"),
    ],
)
def test_a_vendor_toolkit_is_left_alone(tmp_path, device, compiler, variable):
    machine = Machine(tmp_path)
    machine.script(compiler, "")
    run = machine.setup(DEVICE=device, **{variable: str(tmp_path / "elsewhere")})
    assert (run.returncode, run.apt) == (0, [])


def test_a_toolkit_that_apt_lacks_is_pointed_to_and_the_rest_is_installed(tmp_path):
    machine = Machine(tmp_path, MAIN - {"libdlpack-dev"})
    machine.write("unavailable/nvidia-cuda-toolkit")
    run = machine.setup("check", DEVICE="cuda")
    assert (run.returncode, run.added) == (1, {"libdlpack-dev"})
    assert "developer.nvidia.com" in run.stderr and "DLPack" not in run.stderr


@pytest.mark.parametrize("has_lists", [True, False])
def test_a_toolkit_that_is_too_old_in_apt_is_neither_installed_nor_advised(tmp_path, has_lists):
    machine = Machine(tmp_path, MAIN - {"libdlpack-dev"})
    machine.script("bin/apt-cache", APT_CACHE.format("11.8.89~11.8.0"))
    if not has_lists:
        (tmp_path / "lists").unlink()
    run = machine.setup("check", DEVICE="cuda")
    assert (run.returncode, run.added) == (1, {"libdlpack-dev"})
    assert "nvcc 12.0 or later: get the CUDA toolkit from https://developer.nvidia.com" in run.stderr


def test_an_old_nvcc_is_not_enough_until_a_newer_one_is_named(tmp_path):
    machine = Machine(tmp_path)
    machine.script("bin/nvcc", NVCC.format("11.5"))
    machine.script("usr/local/cuda/bin/nvcc", NVCC.format("13.0"))
    old, named = machine.setup("cuda"), machine.setup("cuda", NVCC=str(tmp_path / "usr/local/cuda/bin/nvcc"))
    assert (old.returncode, old.apt) == (1, [])
    assert "nvcc 12.0 or later: get" in old.stderr and "NVCC=" in old.stderr
    assert (named.returncode, named.stderr) == (0, "")


def make_with_toolkit(machine, release, *arguments):
    """Runs make for the CUDA plugins alone, with a stand-in for that release's nvcc."""
    machine.script("toolkit/bin/nvcc", NVCC.format(release))
    machine.write("goal.mk", "cuda-plugins: $(PARTS_cuda) $(VENDOR_cuda)")
    command = ["make", "-f", "Makefile", "-f", machine.root / "goal.mk", "cuda-plugins", *arguments]
    command += [f"BUILD={machine.root}/build", f"NVCC={machine.root}/toolkit/bin/nvcc"]
    return subprocess.run(command, cwd=ROOT, env={"PATH": os.environ["PATH"]}, capture_output=True, text=True)


def test_the_build_leaves_notes_in_place_of_what_an_old_toolkit_cannot_compile(tmp_path):
    run = make_with_toolkit(Machine(tmp_path), "11.8")
    reason = "CUDA 11.8, which is too old: install CUDA 12.0 or later"
    assert run.returncode == 0 and reason in run.stderr
    notes = {path.name: path.read_text() for path in (tmp_path / "build").rglob("*") if path.is_file()}
    assert set(notes) == {"cuda.absent", "cuda-cuda.absent", "cuda-nvidia.absent"}
    assert all(reason in note for note in notes.values())


@pytest.mark.parametrize("release", ["12.0", "13.0"])
def test_the_build_takes_a_toolkit_that_is_new_enough(tmp_path, release):
    run = make_with_toolkit(Machine(tmp_path), release, "--dry-run")
    assert run.returncode == 0 and "too old" not in run.stdout
    assert "-c kernels/cuda/backend.cu" in run.stdout


@pytest.mark.parametrize(("release", "taken"), [("12.4", True), ("13.0", False)])
def test_the_build_takes_no_library_from_another_release(tmp_path, release, taken):
    machine = Machine(tmp_path)
    machine.script("other/bin/nvcc", NVCC.format(release))
    machine.write("other/include/cublasLt.h")
    machine.write("other/lib64/libcublasLt.so.12")
    run = make_with_toolkit(machine, "12.4", "--dry-run", f"CUDA_HOME={tmp_path}/other")
    assert (run.returncode, f"{tmp_path}/other" in run.stdout) == (0, taken)


def test_the_check_with_the_oldest_toolkit_points_to_micromamba(tmp_path):
    machine = Machine(tmp_path)
    run = machine.setup("check-oldest-cuda")
    assert (run.returncode, run.apt) == (1, []) and "micromamba: get it from" in run.stderr
    machine.script("bin/micromamba", "")
    assert machine.setup("check-oldest-cuda").returncode == 0


def test_a_user_needs_sudo(tmp_path):
    machine = Machine(tmp_path, MAIN - {"libxml2-dev"}, user=1000)
    run = machine.setup()
    assert (run.returncode, run.apt) == (1, [])
    assert "root or sudo" in run.stderr and "libxml2-dev" in run.stderr
    machine.script("bin/sudo", ': >"$SETUP_ROOT/used-sudo"; "$@"')
    assert machine.setup().added == {"libxml2-dev"}
    assert (tmp_path / "used-sudo").exists()


def test_another_system_is_told_what_to_install(tmp_path):
    machine = Machine(tmp_path, system="ID=fedora")
    check, bench, test = machine.setup("check"), machine.setup("bench"), machine.setup("test")
    assert (check.returncode, check.stderr) == (0, "")
    assert bench.returncode == 0 and "OpenBLAS (optional)" in bench.stderr
    assert test.returncode == 1 and "Criterion: libcriterion-dev" in test.stderr and "Jansson" not in test.stderr
    assert check.apt + bench.apt + test.apt == []
