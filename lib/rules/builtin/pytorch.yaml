# PyTorch from 1.13 on: c10d, its store, Gloo and the data loader. torchrun is in launchers.yaml.
rules:
- id: watchdog-timeout
  role: follow-on
  reason: CollectiveTimeout
  waited: true
  fatal: true
  text: [caught collective operation timeout, Caught collective operation timeout]
  capture: 'WorkNCCL\((?:SeqNum=(?P<sequence>\d+), )?OpType=(?P<operation>\w+)(?:, NumelIn=(?P<elements>\d+))?'
  source: pytorch 0007e75 torch/csrc/distributed/c10d/ProcessGroupNCCL.cpp
  examples: "[rank3]:[E101 10:00:00.000000000 ProcessGroupNCCL.cpp:616] [Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=90, OpType=ALLREDUCE, NumelIn=8, NumelOut=8, Timeout(ms)=600000) ran for 600010 milliseconds before timing out."
- id: watchdog-counters
  role: context
  fact: progress-report
  text: [last completed work, last completed NCCL work]
  regex:
  - '(?:sequence id|at work|at NCCL work): (?P<sequence>\d+),? (?:PG status: )?last enqueued (?:NCCL )?work: (?P<enqueued>-?\d+), last completed (?:NCCL )?work: (?P<completed>-?\d+)'
  examples: "[PG ID 0 PG GUID 0(default_pg) Rank 1]  failure detected by watchdog at work sequence id: 90 PG status: last enqueued work: 92, last completed work: 89"
- id: watchdog-timeout-cut-off
  # What is left of a timeout in a log that lacks its first line.
  role: follow-on
  reason: CollectiveTimeout
  weight: 14
  text: ["WorkNCCL::checkTimeout("]
  examples: "frame #1: c10d::ProcessGroupNCCL::WorkNCCL::checkTimeout(std::optional<std::chrono::milliseconds>) + 0x100"
- id: dump-signal
  # The rank in the text is the one that reported, so it is a victim.
  role: follow-on
  fact: progress-report
  reason: CollectiveTimeout
  weight: 26
  fatal: true
  text: [Received a dump signal, Received a timeout signal, Received a global timeout, Received a global dump signal]
  capture: 'Last enqueued NCCL work: (?P<enqueued>-?\d+), last completed NCCL work: (?P<completed>-?\d+)'
  says: heard that a collective had timed out
  examples: "[PG ID 0 PG GUID 0(default_pg) Rank 2] Received a dump signal due to a collective timeout from  rank 5 and we will try our best to dump the debug info. Last enqueued NCCL work: 89, last completed NCCL work: 89."
- id: dump-request
  role: context
  fact: dump-request
  text: preparing to dump debug info
  examples: "[PG ID 0 PG GUID 0 Rank 1] ProcessGroupNCCL preparing to dump debug info. Include stack trace: 1"
- id: desync-report
  reason: CollectiveTimeout
  weight: 37
  blame: named-in-group
  text: ["but didn't join collective", are the lagging ranks that caused this timeout]
  regex: '\[(?P<ranks>[\d, ]+)\] (?:finished collective|are the lagging)'
  says: never joined the collective that timed out
  causes: [slow-rank, rank-divergence]
  source: pytorch 009798f torch/csrc/distributed/c10d/TraceUtils.h
  examples: "     [2] finished collective #89, but didn't join collective #90 (count from 1)"
- id: monitored-barrier
  reason: CollectiveTimeout
  weight: 37
  blame: named-in-group
  text: failed to pass monitoredBarrier
  regex: 'Ranks? (?P<ranks>[\d, ]+) failed to pass'
  says: never reached a monitored barrier
  causes: [slow-rank, rank-divergence, peer-died]
  source: pytorch 012a359 torch/csrc/distributed/c10d/ProcessGroupGloo.cpp
  examples: "RuntimeError: [Rank 0]: Ranks 2, 3 failed to pass monitoredBarrier in 30000 ms"
- id: other-timeout
  role: follow-on
  reason: CollectiveTimeout
  waited: true
  fatal: true
  text: ["ms for recv operation", "ms for send operation", timeout watchdog detected operation timeout, Work timed out, "Timeout at collective: ",
         NCCL timeout in, "Operation timed out!", timed out in call to wait, "successfully reached monitoredBarrier"]
  source:
  - pytorch 011ab45 torch/csrc/distributed/c10d/NCCLUtils.cpp
  - pytorch 009798f torch/csrc/distributed/c10d/TraceUtils.h
  - pytorch 012a359 torch/csrc/distributed/c10d/ProcessGroupGloo.cpp
  - gloo 70dc360 gloo/transport/tcp/unbound_buffer.cc
  examples: "RuntimeError: [../third_party/gloo/gloo/transport/tcp/unbound_buffer.cc:81] Timed out waiting 1800000ms for recv operation to complete"
- id: watchdog-stuck
  reason: WatchdogHang
  fatal: true
  text: [watchdog got stuck for, Heartbeat monitor timed out, ProcessGroupNCCL watchdog hang]
  examples: "[PG ID 0 PG GUID 0(default_pg) Rank 1] ProcessGroupNCCL's watchdog got stuck for 480 seconds without making progress"

- id: collective-fingerprint
  reason: CollectiveMismatch
  text: [Detected mismatch between collectives, DDP expects same model across all ranks, with sizes of the same param in process, "appears not to match ",
         Forward order differs across ranks, disagreement between rank0 and rank, Detected a disagreement on list]
  says: found that ranks made different collective calls<< ({detail})>>
  confirms: rank-divergence
  source:
  - pytorch 0542569 torch/csrc/distributed/c10d/ProcessGroupWrapper.cpp
  - DeepSpeed edaa722 deepspeed/runtime/zero/utils.py
  examples: "RuntimeError: Detected mismatch between collectives on ranks. Rank 1 is running collective: CollectiveFingerPrint(OpType=BROADCAST)"
- id: gloo-size-mismatch
  reason: CollectiveMismatch
  text: ["op.preamble.length <= op.nbytes"]
  says: received a message of another size than it expected
  source: gloo 70dc360 gloo/transport/tcp/pair.cc
  examples: "what():  [enforce fail at gloo/transport/tcp/pair.cc:446] op.preamble.length <= op.nbytes. 1024 vs 8"
- id: gloo-no-interface
  reason: NoUsableInterface
  text: [Unable to find address for, Unable to find interface for]
  source: gloo 70dc360 gloo/transport/tcp/device.cc
  examples: "RuntimeError: [enforce fail at gloo/transport/tcp/device.cc:83] ifa != nullptr. Unable to find address for: ib7"
- id: gloo-connect-failed
  reason: SocketConnectFailed
  text: [connectFullMesh failed, "] connect [", "] Connect timeout", "SO_ERROR: "]
  unless: '(?:closed|reset) by peer|willRetry=1'
  source: [gloo 70dc360 gloo/transport/tcp/pair.h, gloo 70dc360 gloo/transport/tcp/helpers.h]
  examples: "RuntimeError: Gloo connectFullMesh failed with [gloo/transport/tcp/pair.cc:144] no error"
- id: gloo-peer-lost
  role: follow-on
  reason: PeerLost
  waited: true
  text: [Connection closed by peer, "] Read error ", "] Socket closed ", Socket unexpectedly closed, "] writev "]
  regex: 'gloo|by peer'
  capture: '(?:peer|error|closed|writev) \[(?P<peer>[^\]\s]+)\]'
  source: gloo 70dc360 gloo/transport/tcp/pair.cc
  examples: "RuntimeError: [../third_party/gloo/gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.2]:40000"

- id: store-port-taken
  reason: RendezvousFailed
  weight: 64
  text: [failed to listen on any local network address, EADDRINUSE, "Error: Address already in use"]
  unless: '\[W\d* '
  says: could not listen on the rendezvous port, which is in use
  causes: [rendezvous-config]
  next: "Choose another MASTER_PORT, start only one launcher in each pod, and end what is left of an earlier run: {exec|}ss -ltnp"
  source: pytorch 0542569 torch/csrc/distributed/c10d/socket.cpp
  examples: "torch.distributed.DistNetworkError: The server socket has failed to listen on any local network address. port: 29500, useIpv6: 0"
- id: store-clients-missing
  reason: RendezvousFailed
  weight: 49
  text: [seconds waiting for clients, Timed out initializing process group in store based barrier, timed out waiting for clients]
  capture: '(?P<joined>\d+)/(?P<expected>\d+) clients joined'
  says: gave up waiting for the job's other processes<<, with {joined} of {expected} there>>
  causes: [rendezvous-config, peer-died, firewall-or-routing, slow-rank]
  source: pytorch 00321a0 torch/csrc/distributed/c10d/TCPStore.cpp
  examples: "torch.distributed.DistStoreError: Timed out after 901 seconds waiting for clients. 7/8 clients joined."
- id: store-unreachable
  reason: RendezvousFailed
  text: [client socket has timed out after, client socket has failed to connect to any, "connect() timed out", RendezvousConnectionError,
         RendezvousTimeoutError, TCP client failed to connect/validate, "Error: Connection timed out", "Error: No route to host"]
  unless: 'retrying|keep-alive|failed to shutdown|has failed to send'
  says: could not reach the rendezvous
  causes: [rendezvous-config, firewall-or-routing, wrong-socket-interface, peer-died]
  source: pytorch 0542569 torch/csrc/distributed/c10d/socket.cpp
  examples: "torch.distributed.DistNetworkError: The client socket has timed out after 600s while trying to connect to (trainer-0, 29500)."
- id: store-retried
  role: warning
  reason: RendezvousFailed
  weight: 32
  traits: last-words
  text: ["The client socket has failed to connect to [", Waiting in store based barrier, " network addresses of (", failed to connect/validate to host]
  unless: 'errno: (?:22|9[79])|IPv6 network'  # an address that this host cannot use; the next is tried
  capture: ['connect to \[(?P<peer>[^\]]+)\]\S* \(errno: \d+ - (?P<detail>[^)]+)', '(?P<detail>world_size=\d+, \w+=\d+)']
  says: tried to reach the rendezvous<< at {peer}>><< ({detail})>>
  causes: [rendezvous-config, firewall-or-routing, peer-died]
  source: pytorch 0542569 torch/csrc/distributed/c10d/socket.cpp
  examples: "[W socket.cpp:601] [c10d] The client socket has failed to connect to [trainer-0]:29500 (errno: 111 - Connection refused)."
- id: rendezvous-setting
  reason: RendezvousFailed
  weight: 62
  text: [Error initializing torch.distributed using, "Error: Name or service not known"]
  says: lacks a valid setting for the rendezvous
  causes: [rendezvous-config]
  source: pytorch 013a31b torch/distributed/rendezvous.py
  examples: "ValueError: Error initializing torch.distributed using env:// rendezvous: environment variable MASTER_ADDR expected, but not set"
- id: store-wait-timeout
  role: follow-on
  reason: RendezvousFailed
  weight: 40
  text: [Socket Timeout, wait timeout after, "Wait timeout for key"]
  unless: 'should dump|dump key'
  says: waited in vain for another rank at the store
  causes: [slow-rank, rendezvous-config, rank-divergence, peer-died, firewall-or-routing]
  source: pytorch 00321a0 torch/csrc/distributed/c10d/TCPStore.cpp
  examples: "DistBackendError: [3] is setting up NCCL communicator and retrieving ncclUniqueId from [0] via c10d key-value store by key '0', but store->get('0') got error: Socket Timeout"
- id: store-heartbeat-lost
  # Every rank's monitor polls the store, so this does not show that the rank itself was waiting.
  role: follow-on
  reason: PeerLost
  weight: 22
  traits: parting
  text: [recvValue failed on, sendBytes failed on, recvVector failed on, 'Failed to check the "should dump" flag', Failed to broadcast signal,
         TCPStore check for dump key]
  says: lost the connection to the store, which rank 0 or its launcher holds
  examples: "[W101 10:00:00.000000000 TCPStore.cpp:125] [c10d] recvValue failed on SocketImpl(fd=9, addr=[n2]:40000, remote=[n1]:29500): Connection reset by peer"
- id: dump-pipe-failed
  reason: ApplicationError
  owner: config
  text: [Error creating named pipe, Error removing existing named pipe]
  regex: 'named pipe \S+\.pipe'
  says: could not create the flight recorder's pipe, as when two processes have one rank or its folder is missing
  next: "Unset TORCH_NCCL_DEBUG_INFO_PIPE_FILE. If whichrank set it, annotate the pod whichrank.dev/evidence: disabled"
  examples: "what():  Error creating named pipe /var/run/whichrank/pipes/rank_0.pipe, Error: File exists"
- id: rendezvous-gone
  role: warning  # the launcher tries again
  reason: PeerLost
  traits: [last-words, parting]
  text: failed to send a keep-alive heartbeat
  regex: RendezvousConnectionError
  says: lost the connection to the rendezvous
  source: pytorch 0140b62 torch/distributed/elastic/rendezvous/dynamic_rendezvous.py
  examples: "The node 'n2_7_0' has failed to send a keep-alive heartbeat to the rendezvous '1' due to an error of type RendezvousConnectionError."
- id: rendezvous-heartbeat
  role: warning  # the launcher tries again
  reason: PeerLost
  text: [failed to send a keep-alive heartbeat, failed to shutdown the rendezvous]
  says: lost touch with the rendezvous
  source: pytorch 0140b62 torch/distributed/elastic/rendezvous/dynamic_rendezvous.py
  examples: "The node 'n1_7_0' has failed to send a keep-alive heartbeat to the rendezvous '1' due to an error of type RendezvousTimeoutError."
- id: store-lost
  role: follow-on
  reason: PeerLost
  waited: true
  text: [retrieving ncclUniqueId from, DistNetworkError, RendezvousClosedError, "RuntimeError: Connection reset by peer", "RuntimeError: Broken pipe"]
  unless: 'Exception raised from|^\s*\S*\s*frame #'
  says: lost the connection to the store, which rank 0 or its launcher holds
  source: pytorch 0007e75 torch/csrc/distributed/c10d/ProcessGroupNCCL.cpp
  examples: "torch.distributed.DistNetworkError: Failed to recv, got 0 bytes. Connection was likely closed."

- id: nccl-remote-error
  role: follow-on
  reason: PeerLost
  waited: true
  fatal: true  # an aborted collective returns, so a step or two may still be printed
  text: [remote process exited or there was a network error, ncclRemoteError]
  capture: 'WorkNCCL\(SeqNum=(?P<sequence>\d+), OpType=(?P<operation>\w+)(?:, NumelIn=(?P<elements>\d+))?'
  unless: 'ncclSystemError'
  source: [pytorch 011ab45 torch/csrc/distributed/c10d/NCCLUtils.cpp, nccl 5067397 src/init.cc]
  examples: "torch.distributed.DistBackendError: NCCL error: remote process exited or there was a network error, NCCL version 2.21.5"
- id: collective-failed
  role: follow-on
  reason: Unrecognized
  weight: 24
  fatal: true
  text: raised the following async exception
  capture: 'WorkNCCL\(SeqNum=(?P<sequence>\d+), OpType=(?P<operation>\w+)(?:, NumelIn=(?P<elements>\d+))?'
  says: had a collective fail
  examples: "[Rank 0] Collective WorkNCCL(SeqNum=9, OpType=ALLREDUCE, NumelIn=8, NumelOut=8, Timeout(ms)=600000) raised the following async exception: NCCL error: invalid usage"
- id: communicator-aborted
  role: follow-on
  reason: CollectiveTimeout
  weight: 21
  fatal: true
  text: [NCCL communicator was aborted, Some NCCL operations have failed or timed out, we are taking the entire process down,
         Observed flight recorder dump signal, First PG on this rank to signal dumping, Terminating the process after attempting to dump]
  says: gave up on a collective that had failed or timed out
  source:
  - pytorch 0007e75 torch/csrc/distributed/c10d/ProcessGroupNCCL.cpp
  - pytorch 011ab45 torch/csrc/distributed/c10d/NCCLUtils.cpp
  examples: "[Rank 1] To avoid data inconsistency, we are taking the entire process down."

- id: loader-worker-bus-error
  reason: SharedMemoryFailed
  text: ["killed by signal: Bus error", unable to open shared memory object, unable to allocate shared memory, "unable to mmap"]
  regex: 'Bus error|shared memory|</torch_'
  unless: Too many open files
  says: had a data-loader worker run out of shared memory
  causes: [shm-too-small, resource-limit, host-memory]
  source: pytorch 0d8c3e0 torch/csrc/DataLoader.cpp
  examples: "RuntimeError: DataLoader worker (pid 77) is killed by signal: Bus error."
- id: loader-worker-killed
  reason: ProcessKilled
  weight: 64
  text: ["killed by signal: Killed"]
  says: had a data-loader worker killed by SIGKILL
  source: pytorch 0d8c3e0 torch/csrc/DataLoader.cpp
  examples: "RuntimeError: DataLoader worker (pid 77) is killed by signal: Killed."
- id: loader-worker-stopped
  role: follow-on
  reason: ProcessKilled
  weight: 16
  text: ["killed by signal: Terminated", "killed by signal: Hangup", "killed by signal: Interrupt"]
  says: had a data-loader worker stopped
  causes: [stopped-from-outside]
  source: pytorch 0d8c3e0 torch/csrc/DataLoader.cpp
  examples: "RuntimeError: DataLoader worker (pid 77) is killed by signal: Terminated."
- id: loader-worker-crashed
  reason: ProcessCrashed
  weight: 63
  text: ["killed by signal: ", Unexpected segmentation fault encountered in worker]
  says: had a data-loader worker crash
  source: pytorch 0d8c3e0 torch/csrc/DataLoader.cpp
  examples: "RuntimeError: DataLoader worker (pid 77) is killed by signal: Segmentation fault."
- id: loader-worker-gone
  reason: ApplicationError
  weight: 59
  text: [") exited unexpectedly", "Error: Pin memory thread exited"]
  regex: DataLoader worker|Pin memory
  says: lost a data-loader worker
  causes: [host-memory, shm-too-small, program-bug]
  source: pytorch 0d8c3e0 torch/csrc/DataLoader.cpp
  examples: "RuntimeError: DataLoader worker (pid(s) 77, 78) exited unexpectedly"
