"""The jobs that test.py runs, and what whichrank should say of each."""
from dataclasses import dataclass

TORCHRUN = "torchrun --nproc-per-node $WORLD_SIZE --master-port $MASTER_PORT"
MPIRUN = "mpirun --allow-run-as-root --oversubscribe --bind-to none -n $WORLD_SIZE python3"
TIMED, ALONE = 7, 1000  # shares of the machine


@dataclass
class Scenario:
    """`expect` is one of these:

    hang      the guilty ranks, and their marked line or, after a spinning kernel, "its GPU"
    mismatch  as a hang, but the line where the rank blocks will do
    deadlock  the guilty ranks, and "send first"
    stall     all ranks hang: the marked line
    alarm     as a hang, in the state `stalled`
    exit      the guilty rank
    late      a slowdown with the guilty rank
    ctrl-c    the job ends in its hang, and is not said to have gone on
    quiet     a healthy job
    works     the job reports a result and exits 0, whatever is said of it
    """
    expect: str
    command: str
    fault: str
    ranks: int
    guilty: tuple
    watch: int       # the most seconds after the fault
    share: int       # of the machine's places: a job that is timed takes more than its ranks
    is_long: bool    # so it starts early
    is_prompt: bool  # it should be named within 5 s: it has no flags, is past start-up, and has shorter steps than that
    word: str        # for a healthy job's pauses
    flags: str
    client: str      # a script that runs outside the job
    env: dict

    @property
    def spins(self):
        return "kernel" in self.fault

    @property
    def has_fault(self):
        return self.expect not in ("quiet", "works")

    @property
    def is_sensitive(self):
        """A spinning kernel of another job on the card would change its result."""
        return self.expect in ("quiet", "late", "works")


def S(expect, job, fault="none", ranks=3, guilty=(1,), watch=12, share=0, long=False, prompt=True, word="", flags="", client="", **env):
    command = f"{TORCHRUN} $JOBS/{job}" if "$" not in job else job
    prompt = prompt and not flags and expect in ("hang", "mismatch", "deadlock")
    return Scenario(expect, command, fault, ranks, guilty, watch, share or ranks, long, prompt, word, flags, client, env)


DDP, TITAN, MPI, CALL = "ddp_loop.py", "titan.py", f"{MPIRUN} $JOBS/mpi_solver.py", "$JOBS/bin/launch $JOBS/call.py"
EARLY, RL = {"FAULT_STEP": 12}, {"FAULT_STEP": 5, "STEP_SECONDS": 0.1}
GPU_BOUND = {"MATMULS": 20, "STEP_SECONDS": 0, "READS_LOSS": "first"}
KERNELS, SAFETY = "--nccl-plugin=kernels", f"{TORCHRUN} $JOBS/plugin_safety.py"
CALLS = ("allreduce", "broadcast", "graph")
SCENARIOS = {
    **{way.replace("_", "-"): S("hang", DDP, way) for way in (
        "read", "mutex", "native_spin", "http", "prefetch_thread", "thread_pool", "child_process", "busy_neighbour", "retry_loop",
        "pause_then_hang", "backward", "kernel", "kernel_then_synchronize", "kernel_then_free", "triton_kernel")},
    "before-ddp": S("hang", DDP, "before-ddp", watch=30, long=True, prompt=False),
    "kernel-rank-0-logs": S("hang", DDP, "kernel", READS_LOSS="first"),
    "kernel-events": S("hang", DDP, "kernel", flags=KERNELS),
    "kernel-rank-0-logs-events": S("hang", DDP, "kernel", flags=KERNELS, READS_LOSS="first"),
    "eight-ranks": S("hang", DDP, "read", 8, (5,), long=True),
    "read-rank-0-logs": S("hang", DDP, "read", READS_LOSS="first"),
    "at-exit": S("hang", DDP, "at-exit", STEPS=20),
    "second-checkpoint": S("hang", DDP, "second-checkpoint", guilty=(0,), long=True),
    "two-of-four": S("hang", DDP, "read", 4, (1, 3)),
    "two-of-three": S("hang", DDP, "read", 3, (1, 2)),
    "all-read": S("stall", DDP, "read", guilty=(0, 1, 2), watch=35, long=True),
    "alarm": S("alarm", DDP, "prefetch_thread", watch=15, flags="--alarm-seconds=8", long=True),
    "spawn": S("hang", "python3 $JOBS/ddp_loop.py", "read", SPAWN=1),
    "bash-tee": S("hang", f"bash -c '{TORCHRUN} $JOBS/ddp_loop.py > train.log 2>&1'", "read"),
    "uv": S("hang", f"uv run --no-project --offline --no-cache {TORCHRUN} $JOBS/ddp_loop.py", "read"),
    "installed": S("hang", f"sh -c 'cp -r $JOBS site-packages; PYTHONPATH=$PWD/site-packages:$PYTHONPATH {TORCHRUN} $JOBS/bin/train'",
                   "read"),
    "fsdp-read": S("hang", TITAN, "read", **EARLY),
    "fsdp-forward": S("hang", TITAN, "forward", **EARLY),
    "fsdp-backward": S("hang", TITAN, "backward", **EARLY),
    "fsdp-skip-block": S("mismatch", TITAN, "skip-block", **EARLY),
    "hsdp-forward": S("hang", TITAN, "forward", 4, MESH="hsdp", **EARLY),
    "tp-forward": S("hang", TITAN, "forward", 4, MESH="tp", **EARLY),
    "tp-backward": S("hang", TITAN, "backward", 4, MESH="tp", LOG_EVERY=10, **EARLY),
    "dcp-save": S("hang", TITAN, "save", long=True, SAVE_EVERY=6, **EARLY),
    "pipeline-forward": S("hang", "pipeline.py", "forward", 4, **EARLY),
    "pipeline-backward": S("hang", "pipeline.py", "backward", 4, (2,), **EARLY),
    "grpo-generate": S("hang", "grpo.py", "generate", watch=20, long=True, prompt=False, FAULT_STEP=4, STEP_SECONDS=1),
    "grpo-reward": S("hang", "grpo.py", "reward", **RL),
    "grpo-sync": S("hang", "grpo.py", "sync", **RL),
    "grpo-sync-use-vllm": S("hang", "grpo.py --use_vllm", "sync", **RL),
    "async-rl": S("hang", "async_rl.py", "read", 5),
    "async-rl-kernel": S("hang", "async_rl.py", "kernel", 5),
    "cpp-mutex": S("hang", "$BUILT/allreduce", "mutex"),
    "moe-expert": S("hang", "moe.py", "expert"),
    "moe-empty-expert": S("mismatch", "moe.py", "empty-expert"),
    "moe-kernel": S("hang", "moe.py", "kernel"),
    "ring-read": S("hang", "ring_attention.py", "read", 4),
    "ring-kernel": S("hang", "ring_attention.py", "kernel", 4),
    "send-first": S("deadlock", "exchange.py", "send-first", 4, (0, 1), long=True, **EARLY),
    "server-worker": S("hang", "server.py", "worker", client="client.py"),
    "server-await": S("hang", "server.py", "await", guilty=(0,), client="client.py"),
    "mpi-before-nccl": S("hang", MPI, "before-nccl"),
    "mpi-before-mpi": S("hang", MPI, "before-mpi"),
    **{f"call-{call}": S("hang", CALL, "read", CALL=call) for call in CALLS},
    "call-kernel": S("hang", CALL, "kernel"),
    "call-kernel-rank-0-logs": S("hang", CALL, "kernel", READS_LOSS="first"),

    "quiet-exit": S("exit", DDP, "quiet_exit"),
    "ctrl-c": S("ctrl-c", DDP, "read", watch=45, long=True),
    "slow-cpu": S("late", DDP, "slower", share=TIMED, watch=20, FAULT_STEP=5, STEP_SECONDS=0.2),
    "slow-fsdp": S("late", TITAN, "slower", share=TIMED, watch=25, FAULT_STEP=5, STEP_SECONDS=0.2),

    "ok-ddp": S("quiet", DDP, STEPS=100),
    "ok-rank-0-logs": S("quiet", DDP, share=ALONE, STEPS=120, **GPU_BOUND),
    "ok-rank-0-logs-events": S("quiet", DDP, share=ALONE, flags=KERNELS, STEPS=120, **GPU_BOUND),
    "ok-all-log": S("quiet", DDP, share=ALONE, STEPS=120, **GPU_BOUND | {"READS_LOSS": "all"}),
    "ok-varlen": S("quiet", DDP, "varlen", long=True, STEPS=90),
    "ok-long-tail": S("quiet", DDP, "long-tail", long=True, STEPS=70),
    "ok-long-eval": S("quiet", DDP, "long-eval", long=True, word="evaluating", STEPS=40),
    "ok-fsdp": S("quiet", TITAN, STEPS=50),
    "ok-hsdp": S("quiet", TITAN, ranks=4, STEPS=40, MESH="hsdp"),
    "ok-tp": S("quiet", TITAN, ranks=4, STEPS=40, MESH="tp", LOG_EVERY=10),
    "ok-dcp": S("quiet", TITAN, long=True, word="checkpoint", STEPS=40, SAVE_EVERY=8),
    "ok-compile": S("quiet", TITAN, long=True, STEPS=20, COMPILE="default"),
    "ok-recompile": S("quiet", TITAN, "recompile", long=True, word="compiling", STEPS=25, COMPILE="default", **EARLY),
    "ok-pipeline": S("quiet", "pipeline.py", ranks=4, STEPS=40),
    "ok-grpo": S("quiet", "grpo.py", long=True, word="generating", STEPS=9, STEP_SECONDS=1),
    "ok-async-rl": S("quiet", "async_rl.py", ranks=5, STEPS=60),
    "ok-cpp": S("quiet", "$BUILT/allreduce", STEPS=60),
    "ok-moe": S("quiet", "moe.py", STEPS=40),
    "ok-ring": S("quiet", "ring_attention.py", ranks=4, STEPS=40),
    "ok-exchange": S("quiet", "exchange.py", ranks=4, STEPS=16),
    "ok-server": S("quiet", "server.py", "idle", long=True, client="client.py", STEPS=35),
    "ok-mpi": S("quiet", MPI, STEPS=50),
    **{f"ok-call-{call}": S("quiet", CALL, CALL=call, STEPS=50) for call in CALLS},

    "plugin-cost": S("works", "plugin_cost.py", ranks=2, share=ALONE),
    "plugin-losses": S("works", f"sh -c '{SAFETY} losses && env -u NCCL_PROFILER_PLUGIN {SAFETY} losses'", long=True),
    "plugin-abort": S("works", "$JOBS/bin/launch $JOBS/plugin_abort.py"),
    "plugin-restart": S("works", f"{TORCHRUN} --max-restarts=1 $JOBS/plugin_safety.py restart", long=True),
    **{f"plugin-{case}": S("quiet", f"{SAFETY} {case}") for case in ("graph", "fork", "streams")},
}
