# DeepEP, and NVSHMEM beneath it.
rules:
- id: deepep-timeout
  role: follow-on
  reason: CollectiveTimeout
  waited: true
  traits: traps
  text: ["DeepEP ", received timeout signal from GPU thread, ibgda_poll_cq timeout]
  regex: ['(?P<detail>DeepEP [\w :()%-]{0,50}timeout(?: \([\w ]+\)| for [a-z ]+| check failed)?)(?:[,:]|\s*$)', 'GPU thread|ibgda_poll_cq']
  says: gave up waiting for its peers in an exchange between experts<< ({detail})>>
  causes: [slow-rank, peer-died, wrong-gid-index, wrong-hca, link-fault]
  next: >-
    Look for a rank that failed or compiled at that time. If it never worked between nodes, check NVSHMEM_IB_GID_INDEX and
    NVSHMEM_HCA_LIST against: {exec|}ibv_devinfo -v
  source: [DeepEP dd758ca csrc/kernels/legacy/internode.cu, nvshmem 2d7d25f src/host/proxy/proxy.cpp]
  examples:
  - "DeepEP timeout for dispatch receivers, rank 1, responsible_channel = 2, tokens remained: 9"
  - "RuntimeError: DeepEP error: CPU recv timeout"
- id: nvshmem-heap-full
  reason: GpuOutOfMemory
  text: ["status: 2 cuMemCreate failed", Not enough space for allocating memory]
  says: had no room on the GPU for NVSHMEM's heap
  confirms: gpu-memory
  next: "Leave more GPU memory free before NVSHMEM starts, or make its buffers (NVSHMEM_SYMMETRIC_SIZE, DeepEP's tokens per rank) fit"
  source: nvshmem 2d7d25f src/host/mem/mem_heap.cpp
  examples: "src/host/mem/mem_heap.cpp:1500: non-zero status: 2 cuMemCreate failed"
- id: nvshmem-completion-error
  reason: RdmaCompletionError
  weight: 45
  text: ["ibv_poll_cq failed, status: "]
  says: had one of NVSHMEM's RDMA operations fail
  causes: [link-fault, peer-died, wrong-gid-index, acs-enabled]
  source: nvshmem 2d7d25f src/modules/transport/ibrc/ibrc.cpp
  examples: "src/modules/transport/ibrc/ibrc.cpp:900: non-zero status: 12 ibv_poll_cq failed, status: 12"
- id: nvshmem-transport-map
  reason: TransportUnavailable
  weight: 29  # it also fails when a peer is lost during start-up
  text: building transport map failed
  says: could not set up NVSHMEM's transports
  causes: &transport-causes [transport-setting, peermem-missing, rdma-device-not-exposed, wrong-hca, no-p2p-path]
  source: nvshmem 2d7d25f src/host/init/init.cu
  examples: "src/host/init/init.cu:1035: non-zero status: 7 building transport map failed"
- id: nvshmem-transport
  reason: TransportUnavailable
  text: [Unable to initialize any transports, "Peer GPU ", "nvshmem detect topo failed", "connect EPS failed"]
  regex: 'transport|is not accessible|topo failed|EPS failed'
  says: could not set up NVSHMEM's transports
  causes: *transport-causes
  source: nvshmem 2d7d25f src/host/init/init.cu
  examples: "src/host/init/init.cu:1035: non-zero status: 7 nvshmem detect topo failed"
- id: nvshmem-transport-skipped
  role: warning
  reason: TransportUnavailable
  text: [init failed for transport, init failed for remote transport, "neither nv_peer_mem, or nvidia_peermem detected",
         GPU cannot map UAR of device, cannot allocate buffer on the specified memory type]
  says: could not use one of NVSHMEM's transports
  causes: [peermem-missing, transport-setting, rdma-device-not-exposed]
  source: nvshmem 2d7d25f src/host/transport/transport.cpp
  examples: "src/host/transport/transport.cpp:275: init failed for transport: IBGDA"
- id: nvshmem-start-unanswered
  reason: RendezvousFailed
  weight: 42
  text: ["Connection timed out, exiting", "Connection refused, exiting", "No route to host, exiting"]
  regex: non-zero status
  says: could not reach its peers as NVSHMEM started
  causes: [wrong-socket-interface, firewall-or-routing, wrong-gid-index, peer-died]
  next: "Set NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME to an interface that reaches the other nodes: {exec|}ls /sys/class/net"
  source: nvshmem 2d7d25f src/include/non_abi/nvshmemx_error.h
  examples: "include/host/nvshmemx_api.h:50: non-zero status: 7: No route to host, exiting..."
- id: nvshmem-bootstrap
  reason: RendezvousFailed
  text: [bootstrap_init failed, nvshmem_bootstrap failed, bootstrap barrier failed]
  says: could not start NVSHMEM's bootstrap
  causes: [wrong-socket-interface, library-version, rendezvous-config]
  next: "Set NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME to an interface that reaches the other nodes: {exec|}ls /sys/class/net"
  source: nvshmem 2d7d25f src/host/init/init.cu
  examples: "src/host/init/init.cu:250: non-zero status: 7 bootstrap_init failed"
- id: nvshmem-queue-failed
  reason: RdmaSetupFailed
  blame: none
  text: [Unable to create ah., "init2rtr failed", "rtr2rts failed", "rst2init failed", ep_connect failed]
  says: could not connect one of NVSHMEM's RDMA queue pairs
  causes: [wrong-gid-index, wrong-hca, rdma-device-not-exposed]
  next: "Set NVSHMEM_HCA_LIST to the adapters of the training network, and on RoCE NVSHMEM_IB_GID_INDEX to a RoCE v2 entry: {exec|}ibv_devinfo -v"
  source: nvshmem 2d7d25f src/modules/transport/ibgda/ibgda.cpp
  examples: "src/modules/transport/ibgda/ibgda.cpp:1300: NULL value Unable to create ah."
- id: nvshmem-queue-not-made
  reason: RdmaSetupFailed
  blame: none
  text: [cq creation failed, srq creation failed, qp creation failed, ep_create failed, Unable to create CQ., Unable to create QP for, Unable to create qpair]
  says: could not create one of NVSHMEM's RDMA queues
  causes: [memlock-limit, resource-limit, wrong-hca, library-version]
  source: nvshmem 2d7d25f src/modules/transport/ibrc/ibrc.cpp, ibgda/ibgda.cpp, ibdevx/ibdevx.cpp
  examples: "src/modules/transport/ibrc/ibrc.cpp:300: NULL value cq creation failed"
- id: nvshmem-registration
  reason: RdmaRegistrationFailed
  text: [mem registration failed, Unable to register memory handle, Unable to register memory for IBGDA]
  says: could not register NVSHMEM's heap for RDMA
  causes: [peermem-missing, memlock-limit, iommu-enabled, resource-limit]
  source: nvshmem 2d7d25f src/modules/transport/common/transport_ib_common.cpp, ibgda/ibgda.cpp
  examples: "src/modules/transport/common/transport_ib_common.cpp:100: NULL value mem registration failed. Reason: Bad address"
- id: nvshmem-multicast
  reason: FabricNotReady
  text: ["multicast group", " to MC group ", cuMulticastCreate failed, cuMulticastAddDevice failed, cuMulticastBindMem failed]
  regex: 'non-zero status.*failed'
  says: could not set up NVLink multicast for NVSHMEM
  causes: [fabric-manager, driver-version, gpu-fault, imex]
  source: nvshmem 2d7d25f src/host/mem/mem_heap.cpp, src/host/team/team_internal_nvls.cpp
  examples: "src/host/mem/mem_heap.cpp:1400: non-zero status: 7 Subscribing multicast group failed for pe 3"
- id: nvshmem-gave-up
  role: follow-on
  reason: Unrecognized
  weight: 24
  fatal: true
  text: ["nvshmem initialization failed, exiting", "aborting due to error in ", called before NVSHMEM initialization has completed]
  source: nvshmem 2d7d25f src/host/init/init.cu
  examples: "src/host/init/init.cu:1100: nvshmem initialization failed, exiting"
