# Failures that no more specific rule knew.
rules:
- id: nccl-cuda-failure
  reason: Unrecognized
  weight: 42
  text: ["Cuda failure ", "HIP failure "]
  says: had a CUDA call fail inside NCCL<< ({detail})>>
  causes: [driver-version, library-version, gpu-memory, p2p-broken]
  source: [nccl 5067397 src/include/checks.h, nccl 5067397 src/include/cudawrap.h]
  examples: "n1:7:7 [0] enqueue.cc:100 NCCL WARN Cuda failure 'invalid argument'"
- id: nccl-invalid-usage
  role: follow-on
  reason: Unrecognized
  weight: 25
  text: [", invalid usage", ncclInvalidUsage]
  says: had NCCL refuse a call
  causes: [device-assignment, transport-setting, rank-divergence]
  source: [pytorch 011ab45 torch/csrc/distributed/c10d/NCCLUtils.cpp, nccl 5067397 src/init.cc]
  examples: "RuntimeError: NCCL error in: ProcessGroupNCCL.cpp:825, invalid usage, NCCL version 2.7.8"
- id: nccl-error
  role: follow-on
  reason: Unrecognized
  weight: 25
  text: [NCCL error, NCCL Error, ncclSystemError, ncclInternalError, ncclUnhandledCudaError, ncclInvalidArgument, Test NCCL failure,
         unhandled system error, unhandled cuda error, "NCCL operation nccl", DistBackendError]
  unless: 'NCCL error(?:s| handling)|ERROR_HANDLING'
  says: had NCCL fail
  causes: [shm-too-small, wrong-socket-interface, driver-version, peer-died]
  source:
  - pytorch 011ab45 torch/csrc/distributed/c10d/NCCLUtils.cpp
  - nccl 5067397 src/init.cc
  - nccl-tests a0b82b2 src/common.h
  examples: "torch.distributed.DistBackendError: NCCL error in: NCCLUtils.hpp:275, unhandled system error, NCCL version 2.21.5"
- id: cuda-error
  reason: GpuProgramError
  owner: unknown
  weight: 61
  traits: trapped
  text: ["CUDA error: ", "HIP error: ", "Triton Error [CUDA]", "Test CUDA failure", "CUDA Error: ", "Failed: Cuda error ", "Failed: CUDA error ",
         "CUDA runtime error in "]
  unless: 'driver shutting down|(?i:warning)'
  says: had a CUDA call fail<< near {code}>><< ({detail})>>
  source: [pytorch 05083ee c10/cuda/CUDAException.cpp, nccl-tests a0b82b2 src/common.h]
  examples: "RuntimeError: CUDA error: invalid argument"
- id: connection-exception
  # What a program sees when the process at the other end has died.
  role: follow-on
  reason: PeerLost
  weight: 19
  fact: exception
  in-own-code: own-connection-exception
  text: [ConnectionResetError, BrokenPipeError, ConnectionRefusedError, "EOFError\n", DistStoreError, HorovodInternalError, RayActorError,
         "errors.ServerClosed: "]
  capture: '(?P<exception>\w+Error|ServerClosed)(?:: (?P<detail>.*))?'
  examples: "ConnectionResetError: [Errno 104] Connection reset by peer"
- {id: own-connection-exception, reason: ApplicationError, causes: [storage-or-network, program-bug]}
- id: file-missing
  reason: ApplicationError
  fact: exception
  text: "FileNotFoundError: "
  regex: ['(?P<exception>FileNotFoundError): (?P<detail>.*No such file or directory: ''(?P<path>[^'']+)''.*)', '(?P<exception>FileNotFoundError): (?P<detail>.*)']
  causes: [storage-or-network, program-bug]
  next: "Check that the file is there for every rank: one that a single rank writes needs a shared volume<<: {exec|}ls -l {path}>>"
  examples: "FileNotFoundError: [Errno 2] No such file or directory: '/data/index.npy'"
- id: module-missing
  reason: ApplicationError
  owner: config
  fact: exception
  text: ["ModuleNotFoundError: ", "ImportError: "]
  regex: '(?P<exception>ModuleNotFoundError|ImportError): (?P<detail>.*)'
  causes: [library-version, program-bug]
  next: "Install the version of that package that the program needs, on every node. See what is there: {exec|}python -m pip list"
  examples: "ModuleNotFoundError: No module named 'flash_attn'"
- id: programming-exception
  reason: ApplicationError
  owner: code
  fact: exception
  text: ["Error: "]
  regex: '(?:^|[^\w.])(?P<exception>(?:Key|Type|Attribute|Name|Index|Syntax|Indentation|ZeroDivision|UnboundLocal|NotImplemented)Error): (?P<detail>.*)'
  confirms: program-bug
  examples: "KeyError: 'labels'"
- id: input-output-exception
  reason: ApplicationError
  fact: exception
  text: ["Error: "]
  regex: '(?:^|[^\w.])(?:\w+\.)*(?P<exception>(?:OS|IO|FileNotFound|Permission|Connection|HTTP|HfHubHTTP|Client|URL|SSL|EndpointConnection)Error): (?P<detail>.*)'
  causes: [storage-or-network, program-bug]
  examples: "OSError: [Errno 116] Stale file handle"
- id: refused-call
  # A call that refuses its arguments has not waited, even if it is a collective.
  reason: ApplicationError
  traits: vague
  fact: exception
  text: ["ValueError: ", "AssertionError: ", "RuntimeError: Failed: Assertion error "]
  regex: '(?:^|[^\w.])(?P<exception>ValueError|AssertionError|RuntimeError): (?P<detail>.*)'
  unless: '(?i)timed? ?out'
  examples:
  - "ValueError: Tensors must be contiguous"
  - "RuntimeError: Failed: Assertion error /src/csrc/deep_ep.cpp:100 'num_experts % num_ranks == 0'"
- id: exception
  reason: ApplicationError
  traits: vague
  while-waiting: exception-while-waiting
  fact: exception
  text: ["Error: ", "Exception: ", ".error: ", ".gaierror: ", "Error\n", "Exception\n", "StopIteration\n"]
  regex: '(?:^|[^\w.])(?:\w+\.)*(?P<exception>[A-Z]\w*Error|[a-z]\w*\.(?:E|e|gaie)rror|(?:[A-Z]\w*)?Exception|StopIteration)(?:: (?P<detail>.*)|$)'
  examples: ["RuntimeError: expected 3 channels, got 4", "AssertionError\n"]
- id: exception-while-waiting
  role: follow-on
  reason: CollectiveTimeout
  weight: 27
  says: gave up waiting for other processes<< at {code}>><< ({exception})>>
- id: other-exception
  reason: ApplicationError
  weight: 58
  fact: exception
  follows: frame
  regex: '(?:^|[\]:)] )(?:[a-z_]\w*\.)+(?P<exception>[A-Z]\w+)(?:\(\w+\))?(?:: (?P<detail>.*))?$'
  unless: 'Warning|RayTaskError'
- id: fatal-message
  reason: Unrecognized
  fatal: true
  text: ["terminate called ", "Fatal Python error: ", "UCX  FATAL", "] Check failed: ", "Fatal: ", " Test failure "]
  unless: 'Fatal: (?:[Nn]ot a git|No names)'
  source: [nccl-tests a0b82b2 src/common.h, ucx 9466d10 src/ucs/debug/assert.h]
  examples: "terminate called after throwing an instance of 'std::runtime_error'"
- id: failed-check
  reason: ProcessCrashed
  weight: 20
  blame: none  # it may have aborted over another process's failure
  fatal: true
  text: [" Check failed: ", ": F external/", ": F tensorflow/", ": F xla/", ": F ./"]
  regex: '(?:[ \[]C \d+ \d+\].*?|\.(?:cc|h):\d+: .*?)(?P<detail>Check failed: .*)|: F \S+:\d+\] (?P<detail>.*)'
  says: aborted in native code<< ({detail})>>
  source: ray 0014df6 src/ray/util/logging.h
  examples:
  - "[2025-01-01 10:00:00,000 C 7 7] core_worker.cc:100:  Check failed: found"
  - "2025-01-01 10:00:00.000000: F external/xla/xla/service/new.cc:100] Something impossible"
- id: native-exception
  reason: ProcessCrashed
  weight: 21
  blame: none
  fatal: true
  text: " what():  "
  capture: 'what\(\): +(?P<detail>.*)'
  says: aborted in native code<< ({detail})>>
  examples: "  what():  vector::_M_range_check"
- id: wrong-results
  reason: Unrecognized
  weight: 40
  fatal: true
  traits: final
  text: "Out of bounds values : "
  regex: '\d+ FAILED'
  says: got wrong results from a collective
  causes: [p2p-broken, acs-enabled, iommu-enabled, gpu-fault]
  next: "Run again with NCCL_P2P_DISABLE=1. If that cures it, check ACS and the IOMMU"
  source: nccl-tests a0b82b2 src/util.cu
  examples: "# Out of bounds values : 12 FAILED"
- id: ucx-out-of-memory
  role: warning  # UCX does not say whether the host's memory or a GPU's
  reason: Unrecognized
  weight: 41
  traits: last-words
  text: "UCX  ERROR "
  regex: 'UCX  ERROR (?P<detail>.*: Out of memory|[Ff]ailed to allocate .*)'
  says: had UCX fail to allocate memory<< ({detail})>>
  causes: [gpu-memory, host-memory, memlock-limit, transport-setting]
  source: ucx 9466d10 src/ucs/datastruct/mpool.c
  examples: "[1700000000.000001] [n1:7    :0]  mpool.c:200  UCX  ERROR Failed to allocate memory pool (name=ucp_requests) chunk: Out of memory"
- id: unknown-warning
  role: warning  # many are printed on the way to a fallback that works
  reason: Unrecognized
  weight: 41
  text: [" NCCL WARN ", "UCX  ERROR ", "UCC  ERROR "]
  says: printed a warning that no rule knows<< ({detail})>>
  source: nccl 5067397 src/debug.cc
  examples: "n1:7:7 [0] group.cc:100 NCCL WARN Something new went wrong"
- id: nvshmem-unknown-error
  role: warning
  reason: Unrecognized
  weight: 41
  traits: last-words
  text: "non-zero status: "
  says: had NVSHMEM fail<< ({detail})>>
  source: nvshmem 2d7d25f src/include/non_abi/nvshmemx_error.h
  examples: "src/host/team/team.cu:100: non-zero status: 7 something new failed"
- id: slurm-unknown-error
  role: warning
  reason: Unrecognized
  weight: 22
  traits: last-words
  text: ["srun: error: ", "srun: fatal: ", "sbatch: error: "]
  unless: 'WARNING|Abandoning IO|ioctl'
  fields: &slurm {scheduler: slurm}
  subject: Slurm
  says: reported an error that no rule knows<< ({detail})>>
  source: slurm 284c3b9 src/common/log.c
  examples: "srun: error: Something new went wrong"
- id: runs-under-slurm
  # Last, because Slurm's name also stands before failures that other rules know.
  role: context
  fact: setting
  text: ["srun: ", slurmstepd, SLURM_JOB_ID]
  fields: *slurm
  examples: "srun: job 42 has been allocated resources"
- id: shutdown-output
  # Printed as a process ends, so no sign that it went on from an error.
  role: harmless
  text: ["wandb: ", "resource_tracker: ", "warnings.warn('resource_tracker", "] Killing subprocess ", Primary job  terminated normally]
  examples: "wandb: Find logs at: wandb/run-20250101_100000-a1b2c3d4/logs"
- id: unknown-last-error
  role: warning
  reason: Unrecognized
  weight: 41
  follows: echo
  regex: '(?:^|\]: ?)(?P<detail>[A-Za-z].{9,})'
  unless: Exception raised from
  says: had NCCL fail<< ({detail})>>
- id: fatal-last-lines
  role: warning
  reason: Unrecognized
  weight: 22
  traits: last-words
  follows: end
  fields: {lines: 24}  # a stack, or the words of shutting down, may come after it
  regex: '\b(?:FATAL|CRITICAL|PANIC)\b[\]: ]|\b[Ff]atal error\b|\bpanic: |\bpanicked at\b|^F\d{4} |\[F\d* | C \d+ \d+\] |\bAborting\b|Assertion.* failed'
  unless: &survivable 'wandb|(?i:warn|ignor|retry|non-fatal)|LD_PRELOAD|dependency resolver|UC[XC]  |(?i:level)\W*(?:FATAL|CRITICAL)|^\s*(?:if|elif|raise|except) |exit code: -15'
  says: &unexplained 'ended in an error that no rule explains<<: {detail}>>'
- id: error-in-last-lines
  role: warning
  reason: Unrecognized
  weight: 22
  traits: last-words
  follows: end
  fields: {lines: 3}
  regex:
  - 'command not found|: line \d+: .*(?:No such file|Permission denied|[Ss]yntax error|unbound variable)|^\S+: can.t open file'
  - '^(?:\S+: )?(?:[Ee]rror|ERROR): |\b[A-Z]\w+Error(?:: |\()'
  - '(?:\bERROR\b|\[E\]|^E\d{4} | E \d+ \d+\]).*(?i:fail|an? (?:error|exception)|cannot|could not|couldn.t|unable|timed? ?out|died|dead|crash|exiting|abort|invalid|\bbad|unsupported|not supported|denied|refused)'
  unless: *survivable
  says: *unexplained
