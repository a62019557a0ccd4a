# The values of a verdict's `reason`, with the defaults for their rules. docs/rules.md explains the keys.
reasons:
- id: CollectiveTimeout
  meaning: Ranks waited in a collective until a watchdog gave up. They are victims of a rank or a link that never delivered.
  weight: 30
  communication: true
  says: timed out in {collective|a collective}
  causes: [slow-rank, rank-divergence, p2p-broken, peer-died, link-fault, acs-enabled, gpu-fault]
  next: >-
    Diagnose every rank's output together with the flight-recorder dumps. To get dumps next time, set
    TORCH_NCCL_TRACE_BUFFER_SIZE=2000 TORCH_NCCL_DUMP_ON_TIMEOUT=1
  next-on: &hang
    jax: "Find the process that is elsewhere, with py-spy dump on each, and check that all run the same computations in the same order"
    vllm: "Find the worker that is elsewhere, with py-spy dump on each. To rule out CUDA graphs and vLLM's own all-reduce, add --enforce-eager --disable-custom-all-reduce"
    sglang: "Find the scheduler that is elsewhere, with py-spy dump on each. If one was compiling kernels, raise --watchdog-timeout; else try --disable-cuda-graph"
    trtllm: "Compare the stacks that each rank printed, and look at the one that is elsewhere"
- id: CollectiveStalled
  meaning: Ranks are waiting in a collective, and no timeout has fired yet.
  weight: 35
  communication: true
  says: stalled in a collective
  causes: [slow-rank, rank-divergence, gpu-fault, link-fault, frozen-process]
  next: "Collect the flight-recorder dump of every rank in one folder, and there run: whichrank diagnose ."
  next-on: *hang
- id: CollectiveMismatch
  meaning: Members of one group called different operations, or the same one with different sizes or types.
  owner: code
  weight: 75
  communication: true
  says: found that ranks made different collective calls
  causes: [rank-divergence, transport-setting, library-version]
- id: WatchdogHang
  meaning: PyTorch's own watchdog thread was blocked, in a CUDA call or on Python's lock. It is not a collective timeout.
  weight: 28
  communication: true
  says: had a watchdog thread that stopped answering
  causes: [slow-rank, program-bug, gpu-fault, rank-divergence, link-fault]
- id: RdmaCompletionError
  meaning: An RDMA operation that had been posted came back with an error.
  owner: fabric
  weight: 74
  communication: true
  says: had an RDMA operation fail<< with status {status}>>
  causes: [link-fault, acs-enabled, peer-died, firmware]
- id: RdmaSetupFailed
  meaning: An RDMA device, queue or connection could not be set up.
  owner: config
  weight: 81
  communication: true
  blame: alone
  says: could not set up RDMA<< ({call})>>
  causes: [rdma-device-not-exposed, memlock-limit, wrong-hca, wrong-gid-index]
- id: RdmaRegistrationFailed
  meaning: Memory could not be registered with an RDMA device.
  owner: config
  weight: 82
  communication: true
  blame: alone
  says: could not register memory for RDMA
  causes: [memlock-limit, peermem-missing, iommu-enabled, resource-limit]
- id: RdmaPortDown
  meaning: An RDMA port or adapter that the job was using went down.
  owner: fabric
  weight: 88
  communication: true
  blame: alone
  says: lost an RDMA port<< ({device})>>
  causes: [link-fault, firmware, wrong-hca]
- id: GpuIpcFailed
  meaning: One process could not share GPU memory with another.
  owner: config
  weight: 82
  communication: true
  says: could not share GPU memory with another process
  causes: [namespace-isolation, duplicate-hostname, no-p2p-path, p2p-broken, driver-version]
- id: PeerAccessUnavailable
  meaning: Two GPUs that had to reach each other's memory could not.
  owner: node
  weight: 83
  communication: true
  says: could not reach another GPU's memory
  causes: [no-p2p-path, p2p-broken, device-assignment, acs-enabled]
- id: SharedMemoryFailed
  meaning: A shared-memory segment could not be made or attached.
  owner: config
  weight: 84
  communication: true
  blame: alone
  says: could not use shared memory
  causes: [shm-too-small, namespace-isolation, shm-permissions]
- id: SocketConnectFailed
  meaning: A TCP connection between two ranks could not be made.
  owner: config
  weight: 50
  communication: true
  says: could not connect<< to {peer}>>
  causes: [wrong-socket-interface, firewall-or-routing, peer-died]
- id: NoUsableInterface
  meaning: No network interface fits the job's settings.
  owner: config
  weight: 84
  communication: true
  blame: alone
  says: found no network interface to use
  causes: [wrong-socket-interface]
- id: PeerLost
  meaning: Another process went away. Whoever reports this is a victim, and the real failure is in that process's output.
  weight: 30
  communication: true
  says: lost the connection to a peer
  causes: [peer-died, firewall-or-routing, rank-divergence, link-fault]
  next: "The real failure is in another process. Put every node's output in one folder, and there run: whichrank diagnose ."
- id: RendezvousFailed
  meaning: The job's processes did not all find each other at start-up.
  owner: config
  weight: 48
  communication: true
  says: could not meet the job's other processes
  causes: [rendezvous-config, firewall-or-routing, peer-died, slow-rank]
- id: DuplicateGpu
  meaning: Two ranks of one communicator have, or seem to have, the same GPU.
  owner: config
  weight: 86
  communication: true
  says: found two ranks on one GPU
  causes: [device-assignment, duplicate-hostname, gpu-not-exposed]
- id: GpuOutOfMemory
  meaning: A GPU had no room for an allocation.
  owner: code
  weight: 84
  blame: self
  says: ran out of GPU memory<< at {code}>>
  causes: [gpu-memory, device-assignment]
- id: HostOutOfMemory
  meaning: A process, a container or a node ran out of main memory.
  owner: config
  weight: 85
  blame: self
  says: ran out of host memory
  causes: [host-memory, resource-limit]
- id: GpuHardwareError
  meaning: A GPU, its memory or its NVLinks failed.
  owner: node
  weight: 92
  blame: self
  says: had a GPU fail<< with Xid {xid}>>
  causes: [gpu-fault]
- id: GpuProgramError
  meaning: A kernel did something illegal. The program is the usual reason, and a failing GPU the rare one.
  owner: code
  weight: 72
  blame: self
  says: had a GPU kernel fail
  causes: [program-bug, gpu-fault, library-version]
- id: GpuUnavailable
  meaning: A process could not see or open the GPU that it needs.
  owner: config
  weight: 83
  blame: alone
  says: found no GPU to use
  causes: [gpu-not-exposed, device-assignment, driver-version, gpu-fault]
- id: DriverMismatch
  meaning: The GPU driver does not fit the libraries in the image.
  owner: node
  weight: 88
  blame: alone
  says: has a GPU driver that does not fit its libraries
  causes: [driver-version, library-version]
- id: FabricNotReady
  meaning: The NVLink fabric, or a service that it needs, is not ready.
  owner: node
  weight: 86
  communication: true
  blame: alone
  says: found the NVLink fabric not ready
  causes: [fabric-manager, imex, driver-version, gpu-fault]
- id: LibraryMismatch
  meaning: A library is missing, or was built for another version or another GPU.
  owner: config
  weight: 83
  blame: alone
  says: has libraries that do not fit together<< ({detail})>>
  causes: [library-version, driver-version]
- id: TransportUnavailable
  meaning: No transport that the settings allow can reach a peer.
  owner: config
  weight: 80
  communication: true
  blame: alone
  says: found no transport to reach its peers
  causes: [transport-setting, rdma-device-not-exposed, wrong-hca, library-version]
- id: ApplicationError
  meaning: The program raised an exception, or exited with an error.
  weight: 60
  blame: self
  says: raised {exception|an exception}<< at {code}>><< ({detail})>><<, which led to {wrapper}>>
  causes: [program-bug]
- id: ProcessKilled
  meaning: Something outside a process ended it.
  weight: 56
  blame: self
  says: was killed
  causes: [host-memory, stopped-from-outside]
- id: ProcessCrashed
  meaning: A process died of a signal of its own making, such as a segmentation fault.
  weight: 55
  blame: self
  says: crashed
  causes: [program-bug, library-version, shm-too-small, driver-version]
- id: ContainerCannotStart
  meaning: The kubelet rejected a pod, or the runtime could not start a container's command, so the program never ran.
  owner: config
  weight: 81
  blame: self
  says: "could not start its command<<: {detail}>>"
  causes: [container-spec]
- id: PreflightFailed
  meaning: The preflight blocked one of the job's pods, so the job never started there.
  says: was blocked by the preflight
- id: PeerPending
  meaning: Pods of a gang hold their GPUs, while a peer cannot be created, scheduled or started.
  says: has not started
  causes: [not-scheduled, image-not-pulled, pod-refused, pod-not-started]
- id: PeerSilent
  meaning: A pod stopped reporting when the job stopped, and the ranks that still report wait for it.
  owner: node
  says: stopped reporting
  causes: [node-failure]
- id: GpusIdle
  meaning: A pod holds GPUs that no process uses, and does no other work, as when its command sleeps after its program has ended.
  owner: code
  says: holds GPUs that no process uses
  next: Delete the job to free its GPUs, and let its command exit when its program does
- id: LossNaN
  meaning: A job trains on, and the loss that it prints has been NaN or infinite for many steps.
  owner: code
  says: prints a loss that is not finite
  causes: [numerical-error]
- id: Unrecognized
  meaning: Something failed that no rule explains. The verdict quotes the line.
  weight: 20
  says: failed in a way that no rule explains<< ({detail})>>
  next: "Search the program's source and issues for the quoted words. If NCCL is involved, run again with NCCL_DEBUG=WARN<<. What led up to it: {context}>>"
