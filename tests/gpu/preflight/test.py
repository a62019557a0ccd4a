#!/usr/bin/env python3
"""The preflight on a real NVIDIA GPU: test.py [Faults | Healthy]. RUNS sets the length of the healthy series."""

import collections
import contextlib
import ctypes
import json
import os
import pathlib
import random
import subprocess
import sys
import tempfile
import time
import unittest
from typing import Any, Iterator

BIN = pathlib.Path(os.environ.get("BIN", "build/bin")).resolve()
TOOLS = BIN.parent / "tests/gpu/preflight"
RUNS = int(os.environ.get("RUNS", "100"))
GPU_CHECKS = ["gpu-ipc", "gpu-memory", "gpu-compute", "gpu-health"]
FORMATS = ["FP16", "BF16", "TF32", "INT8", "FP8"]
CIRCUITS = ["integer", "FP32", "FP64", "shared memory"] + [f"{name} tensor" for name in FORMATS]


def driver_path() -> str:
    """The real libcuda, or "" if there is no GPU."""
    try:
        if ctypes.CDLL("libcuda.so.1").cuInit(0) != 0:
            return ""
    except OSError:
        return ""
    mapped = pathlib.Path("/proc/self/maps").read_text().splitlines()
    return next(line.split()[-1] for line in mapped if "libcuda.so" in line)


def capability() -> int:
    """90 for Hopper."""
    major, minor = ctypes.c_int(), ctypes.c_int()
    assert ctypes.CDLL("libcuda.so.1").cuDeviceComputeCapability(ctypes.byref(major), ctypes.byref(minor), 0) == 0
    return 10 * major.value + minor.value


def formats_of(generation: int) -> list[str]:
    return ["FP16"] if generation < 75 else ["FP16", "INT8"] if generation < 80 else FORMATS[:4 + (generation >= 89)]


class Run:
    def __init__(self, *flags: str, fault: str = "", config: str = "", user: int | None = None,
                 wrapper: tuple[str, ...] = (), kernels: str = "faulty.fatbin") -> None:
        environment = dict(os.environ, WHICHRANK_CONFIG=config, CUDA_VISIBLE_DEVICES="0")
        if fault:
            environment.update(SHIM_FAULT=fault, SHIM_DRIVER=DRIVER, SHIM_KERNELS=str(TOOLS / kernels),
                               LD_LIBRARY_PATH=f"{TOOLS}:{os.environ.get('LD_LIBRARY_PATH', '')}")
        done = subprocess.run([*wrapper, BIN / "whichrank-preflight", "--output", "json", *flags], env=environment,
                              user=user, capture_output=True, text=True, check=False)
        self.code, self.errors = done.returncode, done.stderr
        self.checks: dict[str, Any] = {check["id"]: check for check in json.loads(done.stdout)["checks"]}

    def status(self, check: str) -> str:
        return str(self.checks[check]["status"])

    def step(self, check: str, task: str) -> Any:
        return next(step for step in self.checks[check]["details"]["steps"] if step["task"] == task)

    @property
    def formats(self) -> list[str]:
        return [name for name in FORMATS if self.step("gpu-compute", "compute")[name]]

    @property
    def gpu(self) -> Any:
        return self.checks["gpu-ipc"]["details"]["gpus"][0]


@contextlib.contextmanager
def neighbour(mib: int) -> Iterator[None]:
    with subprocess.Popen([TOOLS / "neighbour", str(mib)], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None and process.stdout.readline() == b"ready\n"
        yield
    assert process.returncode == 0, "the preflight hurt the process that shares its GPU"


class Faults(unittest.TestCase):
    def caught(self, check: str, fault: str, words: str, config: str = "", kernels: str = "faulty.fatbin") -> Run:
        run = Run(fault=fault, config=config, kernels=kernels)
        summary = run.checks[check]["summary"]
        print(f"{fault}: {summary}", file=sys.stderr)
        self.assertEqual((run.code, run.status(check)), (91, "fail"), run.checks[check])
        self.assertIn(f"GPU 0 ({run.gpu['address']})", summary)
        self.assertIn(words, summary)
        self.assertEqual([id for id in run.checks if run.status(id) == "fail"], [check])
        return run

    def test_one_flipped_bit_anywhere_in_memory(self) -> None:
        # Memory is tested in about 16 pieces, first with the pattern and then with its inverse.
        places = [(1, 0.0), (16, 1.0), (30, 1.0)] + [(random.randint(1, 30), random.random()) for _ in range(3)]
        for piece, fraction in places:
            run = self.caught("gpu-memory", f"flip memory {piece} {fraction}", "one wrong bit")
            self.assertIn(run.errors.split("flipped ")[1].strip() + ".", run.checks["gpu-memory"]["summary"])

    def test_corrupted_data_behind_each_kind_of_handle(self) -> None:
        self.caught("gpu-ipc", "flip ipc 1 0.3", "cuMem")
        self.caught("gpu-ipc", "flip ipc 2 0.7", "legacy")

    def test_one_sm_with_a_wrong_answer(self) -> None:
        control = Run(fault="none")
        self.assertEqual((control.code, control.status("gpu-compute")), (0, "pass"), control.checks)
        for name in CIRCUITS[:4] + [f"{name} tensor" for name in formats_of(capability())]:
            circuit = CIRCUITS.index(name)
            unit = circuit * (control.gpu["units"] - 1) // (len(CIRCUITS) - 1)
            self.caught("gpu-compute", f"miscalculate {circuit} {unit}", f"wrong {name} results from SM {unit}.")

    def test_the_instructions_of_older_generations(self) -> None:
        for path in sorted(TOOLS.glob("faulty-*.ptx")):
            generation = int(path.stem.split("-")[1])
            if generation > capability():
                continue
            control = Run("--only", "gpu-compute", fault="none", kernels=path.name)
            print(f"{path.name}: {control.checks['gpu-compute']['summary']}", file=sys.stderr)
            self.assertEqual((control.status("gpu-compute"), control.formats), ("pass", formats_of(generation)))
            name = f"{control.formats[-1]} tensor"
            self.caught("gpu-compute", f"miscalculate {CIRCUITS.index(name)} 1", f"wrong {name} results from SM 1.",
                        kernels=path.name)

    def test_a_kernel_that_never_ends(self) -> None:
        self.caught("gpu-ipc", "hang ipc", "had not ended after 10 s")
        self.caught("gpu-memory", "hang memory", "had not ended", "hang_seconds: 1")
        self.caught("gpu-compute", "hang compute", "had not ended", "hang_seconds: 1")
        self.assertEqual(Run().code, 0, "the GPU did not recover")

    def test_an_exporter_that_hangs_in_the_driver(self) -> None:
        self.caught("gpu-ipc", "stall", "the driver hung", "hang_seconds: 1")

    def test_memory_held_by_a_leftover_process(self) -> None:
        with neighbour(4096):
            run = Run()
        self.assertEqual((run.code, run.status("gpu-health")), (0, "warn"))
        self.assertIn(f"of the memory of GPU 0 ({run.gpu['address']})", run.checks["gpu-health"]["summary"])

    @unittest.skipUnless(os.geteuid() == 0, "only root can have mounts of its own")
    def test_a_link_that_reads_as_slow_even_under_load(self) -> None:
        file = f"/sys/bus/pci/devices/{Run('--level', 'quick').gpu['address']}/current_link_speed"
        with tempfile.NamedTemporaryFile("w", buffering=1) as slow:
            slow.write("2.5 GT/s PCIe\n")
            run = Run(wrapper=("unshare", "--mount", "sh", "-c", f'mount --bind {slow.name} {file} && exec "$@"', "sh"))
        print(f"slow link: {run.checks['pcie-link']['summary']}", file=sys.stderr)
        self.assertEqual(run.code, 0)
        self.assertIn(f"GPU {run.gpu['address']} runs at 2.5 GT/s", run.checks["pcie-link"]["summary"])


class Healthy(unittest.TestCase):
    def series(self, name: str) -> None:
        runs = [Run() for _ in range(RUNS)]
        tally = collections.Counter(f"{id} {run.status(id)}" for run in runs for id in GPU_CHECKS)
        print(f"{name}: {sum(run.code != 0 for run in runs)} of {RUNS} runs blocked; {dict(tally)}", file=sys.stderr)
        for run in runs:
            self.assertEqual([run.code] + [run.status(id) for id in GPU_CHECKS[:3]], [0] + ["pass"] * 3, run.checks)
            self.assertEqual(run.gpu["others_bytes"] > 0, name == "busy", run.gpu)

    def test_it_reaches_every_sm_both_handles_every_format_and_all_free_memory_but_a_gib(self) -> None:
        run = Run()
        for task in ("import-cumem", "import-legacy"):
            self.assertEqual(run.step("gpu-ipc", task)["outcome"], "ok")
        self.assertEqual(run.step("gpu-compute", "compute")["units_seen"], run.gpu["units"])
        self.assertEqual(run.formats, formats_of(capability()))
        self.assertGreater(run.step("gpu-memory", "memory")["bytes"], run.gpu["total_bytes"] - 2.25 * 2**30)

    def test_the_driver_says_that_it_needs_no_recovery(self) -> None:
        self.assertEqual(Run().checks["gpu-health"]["details"]["gpus"][0]["recovery"], 0)

    def test_an_idle_card_is_never_blocked(self) -> None:
        self.series("idle")

    def test_a_busy_card_is_never_blocked_and_its_tenant_is_not_hurt(self) -> None:
        with neighbour(16):
            self.series("busy")

    def test_a_process_that_starts_at_any_moment_gets_its_memory(self) -> None:
        start = time.monotonic()
        Run()
        seconds = time.monotonic() - start
        refused, blocked, yielded = [], 0, 0
        for delay in (seconds * i / RUNS for i in range(RUNS)):
            with subprocess.Popen([TOOLS / "newcomer", str(delay)], stdin=subprocess.PIPE,
                                  stdout=subprocess.PIPE) as newcomer:
                assert newcomer.stdin and newcomer.stdout and newcomer.stdout.readline() == b"ready\n"
                newcomer.stdin.close()
                run = Run()
            refused += [round(delay, 3)] * (newcomer.returncode != 0)
            blocked += run.code != 0
            yielded += run.gpu["others_bytes"] > 0
        print(f"newcomers: {len(refused)} of {RUNS} refused; {yielded} were noticed", file=sys.stderr)
        self.assertEqual((refused, blocked), ([], 0))
        self.assertGreater(yielded, 0, "none came while the preflight ran")

    def test_a_burn_in_repeats_and_shows_progress(self) -> None:
        run = Run("--level", "burn-in", "--duration", "3")
        self.assertEqual([run.status(id) for id in GPU_CHECKS], ["pass"] * 4, run.checks)
        self.assertGreater(run.step("gpu-memory", "memory")["passes"], 2)
        self.assertEqual(run.gpu["others_bytes"], 0, "it took its own memory for a stranger's")
        self.assertIn("burn-in: 2 of 3 s", run.errors)

    @unittest.skipUnless(os.geteuid() == 0, "only root can become another user")
    def test_it_needs_no_privilege(self) -> None:
        run = Run(user=54321)
        self.assertEqual([run.status(id) for id in GPU_CHECKS], ["pass"] * 4, run.checks)


if __name__ == "__main__":
    DRIVER = driver_path()
    if not DRIVER or not (TOOLS / "neighbour").exists():
        print("SKIPPED: this test needs an NVIDIA GPU and a build with CUDA")
        sys.exit(77)
    unittest.main()
