"""The images that the nodes are given. They can pull none."""
import os
import re
import shutil

from . import E2E, ROOT
from .commands import run

BUSYBOX = "localhost/busybox:test"
TRAIN = "localhost/train:test"
PYTHON = os.path.realpath("/usr/bin/python3")
LIST_MODULES = """import _socket, ctypes, encodings.ascii, encodings.idna, encodings.utf_8, os, queue, signal, sys
for module in list(sys.modules.values()):
    print(getattr(module, "__file__", None) or "", getattr(module, "__cached__", None) or "")"""


def copy(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy2(source, target)


def fill_train(root):
    """This machine's Python, with only the modules that the stand-in trainers import, and a shell."""
    files = [file for file in run(PYTHON, "-SIc", LIST_MODULES).split() if os.path.exists(file)]
    files += [PYTHON, f"/usr/lib/{run('g++', '-print-multiarch').strip()}/libdl.so.2"]
    libraries = re.findall(r"(?:=> |\t)(/\S+) \(", run("ldd", *files, exits=(0, 1)))
    for file in {*files, *libraries, "/bin/busybox"}:
        copy(file, root / file.lstrip("/"))
    for name in "sh", "sleep", "touch":
        (root / "bin" / name).symlink_to("busybox")
    (root / "usr/bin/python").symlink_to(PYTHON)
    (root / "tmp").mkdir()
    (root / "tmp").chmod(0o1777)
    copy(ROOT / "tests/support/silent_rank.py", root / "train.py")
    copy(E2E / "stand_ins/train.py", root / "workspace/train.py")
    copy(E2E / "stand_ins/c10d.py", root / "usr/lib/python3/site-packages/torch/distributed/distributed_c10d.py")


def fill_dangling(root):
    copy("/bin/busybox", root / "bin/true")
    (root / "usr").mkdir()
    (root / "usr/lib64").symlink_to("/opt/gone/lib64")


def build(cluster):
    """Writes them to the cluster's folder `images`."""
    folder = cluster.state / "images"
    for name, fill in ("train", fill_train), ("lib64-dangling", fill_dangling):
        fill(folder / name)
        cluster.run("sh", "-c", 'tests/rigs/cluster image "$0" "$1" >"$1.tar"', f"localhost/{name}:test", folder / name)
    if "WHICHRANK_IMAGE" not in os.environ:
        run(ROOT / "scripts/image", "--no-build")
    shutil.copy(os.environ.get("WHICHRANK_IMAGE", ROOT / "build/whichrank.tar"), folder / "whichrank.tar")
