# Failures that no more specific rule knew.
rules:
- id: nccl-cuda-failure
  reason: Unrecognized
  weight: 42
  text: ["Cuda failure ", "HIP failure "]
  says: had a CUDA call fail inside NCCL
  causes: [driver-version, library-version, gpu-memory, p2p-broken]
  examples: "n1:7:7 [0] enqueue.cc:100 NCCL WARN Cuda failure 'invalid argument'"
- id: nccl-invalid-usage
  role: follow-on
  reason: Unrecognized
  weight: 25
  text: [", invalid usage", ncclInvalidUsage]
  says: had NCCL refuse a call
  causes: [device-assignment, transport-setting, rank-divergence]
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
  examples: "torch.distributed.DistBackendError: NCCL error in: NCCLUtils.hpp:275, unhandled system error, NCCL version 2.21.5"
- id: cuda-error
  reason: GpuProgramError
  owner: unknown
  weight: 61
  text: ["CUDA error: ", "HIP error: ", "Triton Error [CUDA]", "Test CUDA failure"]
  unless: 'driver shutting down|(?i:warning)'
  says: had a CUDA call fail<< near {code}>>
  examples: "RuntimeError: CUDA error: invalid argument"
- id: connection-exception
  # What a program sees when the process at the other end has died.
  role: follow-on
  reason: PeerLost
  weight: 19
  fact: exception
  text: [ConnectionResetError, BrokenPipeError, ConnectionRefusedError, "EOFError\n", DistStoreError, HorovodInternalError, RayActorError, Pin memory thread exited]
  examples: "ConnectionResetError: [Errno 104] Connection reset by peer"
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
- id: exception
  reason: ApplicationError
  traits: vague
  fact: exception
  text: ["Error: ", "Exception: ", "Error\n", "Exception\n", "StopIteration\n"]
  regex: '(?:^|[^\w.])(?:\w+\.)*(?P<exception>[A-Z]\w*Error|(?:[A-Z]\w*)?Exception|StopIteration)(?:: (?P<detail>.*)|$)'
  examples: ["ValueError: expected 3 channels, got 4", "AssertionError\n"]
- id: fatal-message
  reason: Unrecognized
  fatal: true
  text: ["terminate called ", "Fatal Python error: ", "UCX  FATAL", "] Check failed: ", "Fatal: ", " Test failure "]
  unless: 'Fatal: (?:[Nn]ot a git|No names)'
  examples: "terminate called after throwing an instance of 'std::runtime_error'"
- id: unknown-warning
  role: warning  # many are printed on the way to a fallback that works
  reason: Unrecognized
  weight: 41
  text: [" NCCL WARN ", "UCX  ERROR ", "UCC  ERROR ", "non-zero status: "]
  says: printed a warning that no rule knows
  examples: "n1:7:7 [0] group.cc:100 NCCL WARN Something new went wrong"
