# NCCL from 2.4 on, and RCCL. No rule needs "NCCL WARN": PyTorch repeats the last warning without it.
rules:
- id: nccl-duplicate-gpu
  reason: DuplicateGpu
  fatal: true
  text: [Duplicate GPU detected, Multiple Ranks are using the same GPU]
  source: nccl 5067397 src/init.cc
  examples: "n1:7:7 [0] init.cc:960 NCCL WARN Duplicate GPU detected : rank 3 and rank 1 both on CUDA device 3b000"
- id: nccl-no-interface
  reason: NoUsableInterface
  fatal: true
  text: [no socket interface found, "Socket : no interface found", No usable listening interface, No IP interface found,
         No interface found in the same subnet]
  source: nccl 5067397 src/bootstrap.cc
  examples: "n1:7:7 [0] bootstrap.cc:48 NCCL WARN Bootstrap : no socket interface found"
- id: nccl-imex
  reason: FabricNotReady
  weight: 87
  text: [is available but not working on this system, is available but not supported on this system, nvidia-caps-imex]
  regex: 'MNNVL|(?i:fail|error)'
  says: could not use NVLink between nodes
  causes: [imex, fabric-manager, driver-version]
  source: nccl 5067397 src/mnnvl.cc
  examples: "NCCL WARN MNNVL (cliqueSize 16) is available but not working on this system. Check the IMEX configuration"
- id: nccl-nvls
  reason: FabricNotReady
  text: [Failed to bind NVLink SHARP, "Cuda failure "]
  regex: 'NVLink SHARP|nvls\.cc:\d+ '
  says: could not set up NVLink multicast
  causes: [fabric-manager, driver-version, gpu-fault, imex]
  source: nccl 5067397 src/transport/nvls.cc
  examples: "n1:7:9 [0] transport/nvls.cc:158 NCCL WARN Cuda failure 401 'the operation cannot be performed in the present state'"
- id: nccl-fabric-handle-refused
  reason: FabricNotReady
  weight: 78
  text: "Cuda failure 800 "
  says: was not allowed to share GPU memory over the NVLink fabric
  causes: [imex, ipc-mode-setting, fabric-manager]
  source: nccl 5067397 src/include/cudawrap.h
  examples: "n1:7:9 [0] transport/p2p.cc:277 NCCL WARN Cuda failure 800 'operation not permitted'"
- id: nccl-handle-passing
  reason: GpuIpcFailed
  weight: 47
  text: ["UDS: Sending data over socket", "UDS: Receiving data over socket", "UDS: Binding to socket", ncclProxyClientGetFd call to, ncclProxyCallBlockingUDS call to]
  says: could not pass a GPU memory handle to a neighbour
  causes: [namespace-isolation, ipc-mode-setting, peer-died, duplicate-hostname]
  source: nccl 5067397 src/os/linux_ipcsocket.cc
  examples: "n1:7:9 [0] misc/ipcsocket.cc:221 NCCL WARN UDS: Sending data over socket /tmp/nccl-socket-1-ab failed : Connection refused (111)"
- id: nccl-nvlink-without-p2p
  reason: PeerAccessUnavailable
  text: [P2P is disabled between NVLINK connected GPUs]
  says: found direct access off between GPUs that NVLink joins
  causes: [p2p-broken, gpu-fault, fabric-manager, no-p2p-path]
  source: nccl 5067397 src/graph/paths.cc
  examples: "n1:7:7 [0] graph/paths.cc:300 NCCL WARN P2P is disabled between NVLINK connected GPUs 1 and 0."

- id: shm-full
  reason: SharedMemoryFailed
  weight: 85
  text: [No space left on device, failed to extend /dev/shm, Not enough memory to write total of, insufficient shared memory, out of shared memory]
  regex: 'shm|shared memory|posix_fallocate|</torch_|Not enough memory to write'
  says: ran out of room in /dev/shm
  confirms: shm-too-small
  source: [pytorch 0d8c3e0 torch/csrc/DataLoader.cpp, nccl 5067397 src/os/linux.cc]
  examples:
  - "n1:7:9 [0] misc/shmutils.cc:72 NCCL WARN Error: failed to extend /dev/shm/nccl-AbCdEf to 9637892 bytes"
  - "ERROR: Unexpected bus error encountered in worker. This might be caused by insufficient shared memory (shm)."
- id: nccl-shm-attach
  reason: SharedMemoryFailed
  blame: none
  text: [Error while attaching to shared memory, "Call to open failed", "Call to shm_open failed"]
  regex: 'shm|shared memory'
  unless: Permission denied
  says: could not attach to a neighbour's shared memory
  causes: [namespace-isolation, duplicate-hostname, shm-too-small, peer-died, library-version]
  source: nccl 5067397 src/os/linux.cc
  examples: "n1:7:9 [0] misc/shmutils.cc:114 NCCL WARN Error while attaching to shared memory segment /dev/shm/nccl-AbCdEf (size 4096)"
- id: nccl-shm-create
  reason: SharedMemoryFailed
  text: [shared memory segment, failed to create shared memory file, Could not map /dev/shm, "Call to shm_open failed", "Call to mkstemp failed"]
  regex: 'Error while|failed|Could not'
  causes: [shm-too-small, shm-permissions, resource-limit, namespace-isolation]
  source: nccl 5067397 src/os/linux.cc
  examples: "n1:7:9 [0] misc/shmutils.cc:114 NCCL WARN Error while creating shared memory segment /dev/shm/nccl-AbCdEf (size 9637888)"
- id: nccl-host-memory-sharing
  reason: SharedMemoryFailed
  weight: 62
  text: "Cuda failure "
  regex: '(?:shm|shmutils)\.cc:\d+ |include/shm\.h'
  causes: [ipc-mode-setting, namespace-isolation, shm-too-small, driver-version]
  source: nccl 5067397 src/include/checks.h
  examples: "n1:7:9 [0] transport/shm.cc:590 NCCL WARN Cuda failure 1 'invalid argument'"

- id: nccl-size-mismatch
  reason: CollectiveMismatch
  fatal: true
  text: ["essage truncated : rec", collective mismatch error, Mismatched collective detected]
  says: received a message of another size than it expected
  source: nccl 5067397 src/bootstrap.cc
  examples:
  - "NET/Socket : peer 10.0.0.2<40000> message truncated : receiving 524288 bytes instead of 1024"
  - "NET/IB : req 0/1 tag 0 peer 10.0.0.2<40000> collective mismatch error, local size 524288 remote size 1024"
- id: nccl-version-mismatch
  reason: LibraryMismatch
  blame: none
  text: [Mismatched NCCL version detected, NCCL version mismatch with remote peer, NCCL library is too old, NCCL library is not backwards compatible]
  says: found different versions of NCCL in one job
  confirms: library-version
  source: nccl 5067397 src/init.cc
  examples: "n1:7:7 [0] init.cc:950 NCCL WARN Mismatched NCCL version detected : rank 8 version 22703 rank 0 version 22105"
- id: nccl-bootstrap-disagrees
  reason: RendezvousFailed
  weight: 62
  text: [mismatch in rank count from procs, mismatch in info from procs, ranks has already checked in, Invalid rank requested]
  says: found that ranks disagree on their number or their places
  causes: [rendezvous-config]
  source: nccl 5067397 src/bootstrap.cc
  examples: "n1:7:9 [0] bootstrap.cc:130 NCCL WARN Bootstrap Root : rank 2 of 8 ranks has already checked in"
- id: nccl-network-missing
  reason: TransportUnavailable
  text: ["Error: network ", Failed to initialize any NET plugin, No transport found for rank, "has no transport for", "No transport found !",
         Could not find any local path from gpu, Could not find NIC for rank, no algorithm/protocol available, "Could not find NET with id"]
  unless: 'Error: network (?:is|error|unreach)'
  source: nccl 5067397 src/plugin/net.cc
  examples:
  - "n1:7:7 [0] net.cc:580 NCCL WARN Error: network IB not found."
  - "n1:7:7 [0] transport.cc:40 NCCL WARN No transport found for rank 0[1000] -> rank 1[2000]"
- id: nccl-topology
  role: warning
  reason: TransportUnavailable
  weight: 58
  text: [Could not find real path of, Could not find a path for pattern, "Attribute busid of node", XML Parse, XML Import, Could not open XML topology, too many Topo links]
  regex: 'NCCL WARN|^(?:\[rank\d+\]: )?[A-Z]'
  unless: NCCL INFO
  says: could not work out the machine's topology
  causes: [transport-setting, library-version, gpu-not-exposed]
  source: nccl 5067397 src/os/linux.cc
  examples: "n1:7:7 [0] graph/xml.cc:332 NCCL WARN Could not find real path of /sys/class/pci_bus/0000:3b/../../0000:3b:00.0"

- id: nccl-connect-failed
  reason: SocketConnectFailed
  text: ["Connect to ", "connect to ", Call to connect timeout, Call to connect failed, "Connect: exceeded", socketPollConnect, ncclOsSocketPollConnect]
  regex:
  - '[Cc]onnect to (?P<peer>[^\s<]+)<\d+> (?:failed|returned)'
  - 'Call to connect (?:timeout|failed)|Connect: exceeded|SocketPollConnect to|socketPollConnect'
  unless: 'retrying'
  source: nccl 5067397 src/os/linux.cc
  examples:
  - "n1:7:7 [0] misc/socket.cc:467 NCCL WARN socketStartConnect: Connect to 10.0.0.2<40000> failed : Software caused connection abort"
  - "socketPollConnect: connect to 10.0.0.2<40000> returned No route to host, exceeded error retry count after 35 attempts"
- id: nccl-bind-failed
  reason: SocketConnectFailed
  text: [Call to bind failed, Call to listen failed, Socket creation failed]
  says: could not open a socket
  causes: [wrong-socket-interface, rendezvous-config, resource-limit]
  unless: 'Too many open files|ras/'
  source: [nccl 5067397 src/include/checks.h, nccl 5067397 src/misc/socket.cc]
  examples: "n1:7:7 [0] misc/socket.cc:393 NCCL WARN Call to bind failed : Cannot assign requested address"
- id: nccl-connect-retried
  role: warning
  reason: SocketConnectFailed
  weight: 32
  traits: [last-words, any-level]
  text: [Call to connect returned, ", retrying ("]
  regex: ['onnect to (?P<peer>[^\s<]+)<\d+> returned', 'connect returned .*retrying']
  says: tried again and again to connect<< to {peer}>>
  source: nccl 5067397 src/os/linux.cc
  examples: "n1:7:7 [0] NCCL INFO Call to connect returned Connection refused, retrying"
- id: nccl-stranger
  role: warning
  reason: SocketConnectFailed
  text: [wrong magic, socket magic mismatch, "Accept: wrong type"]
  says: was contacted by something that is not of this job
  causes: [library-version, firewall-or-routing, wrong-socket-interface]
  source: [nccl 5067397 src/misc/socket.cc, rccl 0cbce2a src/misc/socket.cc]
  examples: "n1:7:9 [0] misc/socket.cc:440 NCCL WARN socketFinalizeAccept: wrong magic 20544547 != 564ab9f2fc4b9d6c"
- id: nccl-peer-closed
  role: follow-on
  reason: PeerLost
  waited: true
  text: [Connection closed by remote peer, "Call to recv from ", "Call to recv failed", "Call to write failed", "Call to send to ",
         "Call to send from ", socket progress error, "socketProgressOpt: Call to"]
  capture: '(?:peer|from|to) (?P<peer>[^\s<]+)<'
  source: nccl 5067397 src/misc/socket.cc
  examples:
  - "n1:7:9 [0] misc/socket.cc:50 NCCL WARN socketProgress: Connection closed by remote peer n2<40000>"
  - "n1:7:9 [0] misc/socket.cc:30 NCCL WARN socketProgressOpt: Call to recv from 10.0.0.2<40000> failed : Connection reset by peer"
- id: nccl-teardown-failed
  role: context  # the work was done, and the warning before this one came of destroying the communicator
  fact: retraction
  text: failed in destroy/abort
  source: nccl 5067397 src/init.cc
  examples: "n1:7:7 [0] init.cc:2100 NCCL WARN commReclaim: cleanup comm 0x5600 rank 0 failed in destroy/abort, error 1"
- id: nccl-proxy-gave-up
  role: follow-on
  reason: Unrecognized
  weight: 18
  text: [Failed to execute operation, Error encountered progressing operation, Socket recv failed while polling, Proxy Call to rank,
         "commReclaim: ", "commDestroySync: "]
  unless: 'operation (?:Close|Stop|Abort)'
  source: nccl 5067397 src/proxy.cc
  examples: "n1:7:9 [0] proxy.cc:1485 NCCL WARN [Proxy Service 3] Failed to execute operation Setup from rank 3, retcode 2"
- id: nccl-call-unwound
  role: follow-on  # the one INFO line that shows an error reaching the caller
  reason: Unrecognized
  weight: 19
  traits: any-level
  text: "group.cc:"
  regex: 'NCCL INFO \S*group\.cc:\d+ (?:\(\w+\) )?-> [1-6]\b'
  says: had NCCL fail
  source: [nccl 5067397 src/include/checks.h, nccl 5067397 src/group.cc]
  examples: ["n1:7:9 [0] NCCL INFO group.cc:64 -> 2 [Async thread]", "n1:7:9 [0] NCCL INFO src/group.cc:80 (ncclAsyncJobMain) -> 3 [Async thread]"]
- id: nccl-last-error
  role: context
  fact: echo
  text: "Last error:\n"
  source: pytorch 011ab45 torch/csrc/distributed/c10d/NCCLUtils.cpp
  examples: "Last error:\n"
- id: nccl-diagnostics
  role: warning
  text: "NCCL DIAG"
  regex: '(?P<detail>\[(?:INFO|WARN\w*|ERROR|FAIL\w*)\].*)'
  says: "was told of a fault by NCCL's diagnostics<<: {detail}>>"
  examples: "n1:7 NCCL DIAG [INFO] GPU 2 reports uncorrectable errors"
- id: rccl-iommu
  role: warning
  text: ['Missing "iommu=pt"']
  says: was advised by RCCL to boot with iommu=pt
  causes: [iommu-enabled]
  source: rccl 0cbce2a src/init.cc
  examples: 'n1:7:7 [0] init.cc:115 NCCL WARN Missing "iommu=pt" from kernel command line which can lead to system instablity or hang!'
