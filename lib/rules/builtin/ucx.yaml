# UCX and UCC. Their verbs errors are in rdma.yaml, and their GPU errors in gpu.yaml.
rules:
- id: ucx-no-transport
  reason: TransportUnavailable
  text: [no usable transports/devices, " transport to ", Destination is unreachable, No transports selected to, cannot find remote protocol for]
  regex: 'no usable transports|no [\w /-]+ transport to |Destination is unreachable|No transports selected|remote protocol'
  source: ucx 9466d10 src/ucp/core/ucp_context.c
  examples:
  - "[1700000000.000001] [n1:7    :0]  ucp_context.c:1300 UCX  ERROR no usable transports/devices (asked rc on network:mlx5_9:1)"
  - "[1700000000.000001] [n1:7    :0]  select.c:630  UCX  ERROR   no active messages transport to n2:8: self/memory - Destination is unreachable"
- id: ucx-not-available
  role: warning
  reason: TransportUnavailable
  text: [" not available, please use one or more of"]
  says: named a UCX transport or device that it does not have
  causes: [transport-setting, wrong-hca, rdma-device-not-exposed]
  source: ucx 9466d10 src/ucp/core/ucp_context.c
  examples: "[1700000000.000001] [n1:7    :0]  ucp_context.c:1100 UCX  WARN  network device 'mlx5_9:1' is not available, please use one or more of: 'eth0'(tcp)"
- id: ucx-copies-gpu-buffer
  reason: SharedMemoryFailed
  blame: none
  text: [process_vm_readv, process_vm_writev]
  regex: 'UCX  ERROR.*Bad address'
  says: gave UCX a buffer that is not in host memory, and UCX copied it as if it were
  causes: [transport-setting, library-version, program-bug]
  next: "If the buffer is on a GPU, set UCX_MEMTYPE_CACHE=n, and check that UCX has a cuda or rocm transport: {exec|}ucx_info -d"
  source: ucx 9466d10 src/uct/sm/scopy/cma/cma_ep.c
  examples: "[1700000000.000001] [n1:7    :0]  cma_ep.c:100  UCX  ERROR process_vm_writev delivered 0 instead of 4096, error message Bad address"
- id: ucx-shm-access
  reason: SharedMemoryFailed
  blame: none
  text: ["open(file_name=", "shmat(shmid=", mm ep failed to connect to remote FIFO, "process_vm_readv(", "process_vm_writev("]
  regex: 'failed|returned -1'
  unless: No such process
  says: could not reach a neighbour's memory
  causes: [namespace-isolation, shm-permissions, peer-died]
  next: "Run a node's ranks in one container, or set UCX_POSIX_USE_PROC_LINK=n UCX_TLS=^cma"
  source: ucx 9466d10 src/uct/sm/mm/base/mm_ep.c
  examples: "[1700000000.000001] [n1:7    :0]  mm_posix.c:207  UCX  ERROR open(file_name=/proc/8/fd/30 flags=0x0) failed: Permission denied"
- id: ucx-shm-allocation
  # The last text lacks its first letter, to match "Failed" and "failed".
  reason: SharedMemoryFailed
  text: ["shmget(size=", "with mm for ", ailed to allocate receive FIFO]
  regex: '(?i)failed'
  causes: [shm-too-small, resource-limit, shm-permissions]
  source: [ucx 9466d10 src/ucs/sys/sys.c, ucx 9466d10 src/uct/sm/mm/sysv/mm_sysv.c]
  examples: "[1700000000.000001] [n1:7    :0]  sys.c:915  UCX  ERROR shmget(size=2097152 flags=0x7b0) for mm_recv_desc failed: Operation not permitted"
- id: ucx-connect-failed
  reason: SocketConnectFailed
  text: ["connect(fd=", "try to increase \"net.core.somaxconn\""]
  regex: ['dest_addr=(?P<peer>[^\s)]+):\d+\) failed', 'somaxconn']
  source: [ucx 9466d10 src/ucs/sys/sock.c, ucx 9466d10 src/uct/tcp/tcp_ep.c]
  examples: "[1700000000.000001] [n1:7    :0]  sock.c:325  UCX  ERROR connect(fd=40, dest_addr=10.0.0.2:40000) failed: No route to host"
- id: ucx-peer-lost
  role: follow-on
  reason: PeerLost
  waited: true
  text: [Connection reset by remote peer, "process_vm_readv(", "process_vm_writev(", "recv(fd=", "send(fd="]
  regex: 'reset by remote peer|failed|No such process'
  source: ucx 9466d10 src/ucs/type/status.c
  examples: "[1700000000.000001] [n1:7    :0]  tcp_ep.c:1200 UCX  ERROR recv(fd=40) failed: Connection reset by remote peer"
- id: ucx-gpu-memory-unknown
  reason: TransportUnavailable
  weight: 62
  text: [failed to detect memory type, "no memory domain supports registering", "UCX was built without"]
  regex: 'ERROR|FATAL'
  says: has a UCX that cannot handle GPU memory
  causes: [library-version, transport-setting, peermem-missing]
  source: ucx 9466d10 src/uct/rocm/copy/rocm_copy_md.c
  examples: "[1700000000.000001] [n1:7    :0]  rocm_base.c:210  UCX  ERROR failed to detect memory type for addr 0x7f0000000000 len 8"
- id: ucx-gpu-call-failed
  role: warning
  reason: GpuProgramError
  owner: unknown
  weight: 41
  blame: none
  traits: last-words
  text: ["UCX  ERROR cu", "UCX  ERROR hsa_"]
  regex: 'ERROR (?P<call>(?:cuda|cu)[A-Z]\w+|hsa_\w+).* failed'
  unless: '(?i)destroy|free|release|close|unregister|deinitialized|shutting down|unloading'
  says: had {call} fail inside UCX
  causes: [device-assignment, library-version, program-bug]
  next: "Select the GPU before MPI or UCX starts, and in every thread that communicates"
  source: ucx 9466d10 src/uct/cuda/base/cuda_util.h
  examples: "[1700000000.000001] [n1:7    :0]  cuda_copy_ep.c:100  UCX  ERROR cuMemcpyAsync(dst, src, length, *stream) failed: invalid device context"
- id: ucc-timeout
  role: follow-on
  reason: CollectiveTimeout
  waited: true
  text: ["UCC  WARN  timeout ", "UCC  ERROR timeout "]
  source: ucc 8263de4 src/schedule/ucc_schedule.h
  examples: "[1700000000.000001] [n1:7    :0]  ucc_schedule.h:200  UCC  WARN  timeout 600 sec. has expired on req 0x5600, seq_num 9"
