# InfiniBand, RoCE and EFA, as NCCL, its plug-ins, UCX, libfabric and Open MPI report them.
# Completions go by their status; the opcode, the length and the vendor's code cannot be relied on.
rules:
- id: rdma-port-error
  reason: RdmaPortDown
  text: [": port error", "event: port error", IBV_EVENT_PORT_ERR, "port error on port", ": Link down", "Port 1 link down"]
  regex:
  - 'NET/IB ?: (?:(?P<device>[\w.-]+):\d+ )?.*port error'
  - 'IB Async event on (?P<device>[\w.-]+)'
  - 'IBV_EVENT_PORT_ERR|mlx5_core.*[Ll]ink down'
  source: [nccl 5067397 src/transport/net_ib/common.cc, rdma-core 691953d libibverbs/enum_strs.c]
  examples:
  - "n1:7:9 [0] transport/net_ib.cc:200 NCCL WARN NET/IB : mlx5_2:1 Got async error event: port error"
  - "[1700000000.000001] [n1:7    :a]  ib_device.c:450  UCX  WARN  IB Async event on mlx5_0: port error on port 1"
- id: rdma-device-fatal
  reason: RdmaPortDown
  owner: node
  text: [local catastrophic error, device fatal error, IBV_EVENT_DEVICE_FATAL, "device's health compromised"]
  says: had an RDMA adapter fail
  causes: [firmware, link-fault]
  source: [nccl 5067397 src/transport/net_ib/common.cc, rdma-core 691953d libibverbs/enum_strs.c]
  examples: "n1:7:9 [0] transport/net_ib.cc:170 NCCL WARN NET/IB : mlx5_2:1 async fatal event: local catastrophic error"
- id: rdma-local-protection
  reason: RdmaCompletionError
  owner: node
  text: ["error 4, opcode", "status=4 ", LOC_PROT_ERR, Local protection, local protection error, LOCAL PROTECTION ERROR]
  regex: '(?i)completion|protection|PROT_ERR'
  capture: ['from peer (?P<peer>[^\s<]+).* hca (?P<device>\S+)', 'from peer (?P<peer>[^\s<]+)']
  fields: {status: 4}
  says: had an RDMA adapter<< ({device})>> fail to reach a local buffer (status 4)
  causes: [acs-enabled, iommu-enabled, peermem-missing, firmware, program-bug]
  source: ucx 9466d10 src/uct/ib/mlx5/ib_mlx5_log.c
  examples:
  - "n1:7:9 [0] transport/net_ib.cc:1700 NCCL WARN NET/IB : Got completion from peer 10.0.0.2<40000> with error 4, opcode 0, len 0, vendor err 81 (Send)"
  - "[n1:7    :0:7] ib_mlx5_log.c:179  Local protection on mlx5_0:1/IB (synd 0x4 vend 0x51 hw_synd 0/2)"
- id: roce-retries-exceeded
  reason: RdmaCompletionError
  weight: 52
  blame: peer
  text: ["error 12, opcode", "status=12 ", "IBV_WC_RETRY_EXC_ERR", Transport retry count exceeded]
  regex: ['from peer (?P<peer>[^\s<]+).*localGid.* hca (?P<device>\S+)', 'from peer (?P<peer>[^\s<]+).*localGid', ' on (?P<device>[\w.-]+):\d+/RoCE']
  fields: {status: 12}
  says: got no answer over RoCE<< from {peer}>> (status 12)
  causes: [wrong-gid-index, fabric-congestion, wrong-hca, link-fault, peer-died, rail-topology, mtu-mismatch]
  source: ucx 9466d10 src/uct/ib/mlx5/ib_mlx5_log.c
  examples: "NET/IB: Got completion from peer 10.0.0.2<40000> with status=12 opcode=0 len=0 vendor err 129 (Recv) localGid ::ffff:10.1.0.1 remoteGids::ffff:10.1.0.2 hca mlx5_1"
- id: rdma-retries-exceeded
  reason: RdmaCompletionError
  weight: 52
  blame: peer
  text: ["error 12, opcode", "status=12 ", "IBV_WC_RETRY_EXC_ERR"]
  regex: '(?i)completion|RETRY_EXC'
  capture: ['from peer (?P<peer>[^\s<]+).* hca (?P<device>\S+)', 'from peer (?P<peer>[^\s<]+)']
  fields: {status: 12}
  says: got no answer over RDMA<< from {peer}>> (status 12)
  causes: [wrong-hca, wrong-gid-index, fabric-congestion, link-fault, peer-died, rail-topology, mtu-mismatch]
  examples:
  - "NET/IB : Got completion with error 12, opcode 0, len 0, vendor err 129"
  - "NET/IB: Got completion from peer 10.0.0.2<40000> with status=IBV_WC_RETRY_EXC_ERR(12) opcode=IBV_WC_SEND(0) vendor_err=129 hca mlx5_1"
- id: verbs-retries-exceeded
  reason: RdmaCompletionError
  weight: 52
  text: [Transport retry count exceeded, transport retry counter exceeded, RETRY EXCEEDED ERROR, Endpoint timeout,
         "retry count between two MPI processes", "UD endpoint"]
  regex: '(?i)retry|Endpoint timeout|unhandled timeout'
  capture: ' on (?P<device>[\w.-]+):\d+/'
  unless: RNR
  fields: {status: 12}
  says: got no answer from a peer over RDMA (status 12)
  # Unlike NCCL, these have no socket that would tell them of a peer's death first.
  causes: [peer-died, link-fault, fabric-congestion, wrong-gid-index, wrong-hca, mtu-mismatch]
  source: ucx 9466d10 src/uct/ib/mlx5/ib_mlx5_log.c
  examples: "[n1:7    :0:7] ib_mlx5_log.c:179  Transport retry count exceeded on mlx5_0:1/IB (synd 0x15 vend 0x81 hw_synd 0/0)"
- id: rdma-flushed
  role: follow-on
  reason: RdmaCompletionError
  weight: 46
  text: ["error 5, opcode", "status=5 ", WR_FLUSH_ERR, WR flushed because QP, Work Request Flushed Error, WORK REQUEST FLUSHED]
  regex: '(?i)completion|flush'
  capture: ['from peer (?P<peer>[^\s<]+).* hca (?P<device>\S+)', 'from peer (?P<peer>[^\s<]+)']
  fields: {status: 5}
  says: had RDMA work flushed (status 5) after an earlier error that this evidence lacks
  causes: [acs-enabled, firmware, link-fault, peer-died, iommu-enabled]
  source: ucx 9466d10 src/uct/ib/mlx5/ib_mlx5_log.c
  examples: "NET/IB : Got completion from peer 10.0.0.2<40000> with error 5, opcode 0, len 0, vendor err 244 (Recv)"
- id: rdma-remote-error
  reason: RdmaCompletionError
  weight: 53
  text: ["error 10, opcode", "error 11, opcode", "error 9, opcode", "status=10 ", "status=11 ", "status=9 ", IBV_WC_REM_,
         Remote access, Remote operation error, "Remote OP on", Invalid request on, remote access error, remote operation error,
         remote invalid request error, REMOTE ACCESS ERROR]
  regex: '(?i)completion|synd 0x|polling'
  capture: 'from peer (?P<peer>[^\s<]+) *\S* with (?:error |status=(?:\w+\()?)(?P<status>\d+)'
  says: had an RDMA operation refused by the other side<< ({peer})>>
  causes: [acs-enabled, peer-died, program-bug, iommu-enabled, peermem-missing, mtu-mismatch]
  source: ucx 9466d10 src/uct/ib/mlx5/ib_mlx5_log.c
  examples:
  - "NET/IB : Got completion from peer 10.0.0.2<40000> with error 11, opcode 0, len 0, vendor err 137 (Send)"
  - "[n1:7    :0:7] ib_mlx5_log.c:179  Remote access error on mlx5_0:1/IB (synd 0x13 vend 0x88 hw_synd 0/0)"
- id: rdma-completion-error
  reason: RdmaCompletionError
  text: [Got completion from peer, Got completion with error, completion with error, "(synd 0x", Got CQE with error, "error polling "]
  regex: '(?i)completion|synd|CQ'
  capture: 'Got completion (?:from peer (?P<peer>[^\s<]+)\S* )?with (?:error |status=(?:\w+\()?)(?P<status>\d+)'
  unless: 'mlx5: \S+ got completion'
  causes: [link-fault, acs-enabled, firmware, library-version, mtu-mismatch, peer-died]
  source: nccl 5067397 src/transport/net_ib/gin.cc
  examples: "NET/IB : Got completion from peer 10.0.0.2<40000> with error 2, opcode 0, len 0, vendor err 104"
- id: mlx5-error-dump
  role: follow-on
  reason: RdmaCompletionError
  weight: 45
  text: "got completion with error:"
  causes: [acs-enabled, iommu-enabled, peermem-missing, firmware]
  source: rdma-core 691953d providers/mlx5/cq.c
  examples: "mlx5: n1: got completion with error:"
- id: rdma-queue-event
  reason: RdmaCompletionError
  weight: 54
  text: [work queue error, work queue catastrophic error, async fatal event, ": CQ error", communicator encountered a fatal error]
  says: had an RDMA queue fail
  causes: [acs-enabled, iommu-enabled, firmware, link-fault, peer-died]
  source: nccl 5067397 src/transport/net_ib/common.cc
  examples: "NET/IB : mlx5_0:1 async fatal event on QP (0x7f0000001000): invalid request local work queue error"

- id: efa-peer-unreachable
  reason: RdmaCompletionError
  weight: 52
  text: [Unreachable remote, Unresponsive remote, Unresponsive receiver, unresponsive receiver]
  fields: {fabric: EFA}
  says: got no answer from a peer over EFA
  causes: [firewall-or-routing, peer-died, link-fault]
  source: libfabric af8ddbe prov/efa/src/efa_errno.h
  examples: "NET/OFI Request 0x7f0000001000 completed with error. RC: 103. Error: 4126 (Unresponsive receiver). Completed length: 0"
- id: ofi-completion-error
  reason: RdmaCompletionError
  weight: 51
  text: [completed with error, complete with error, Unable to retrieve completion queue entries, Unable to read from fi_cq_readerr]
  regex: 'NET/OFI|(?i:libfabric)'
  fields: {fabric: EFA}
  says: had a libfabric operation fail
  causes: [firewall-or-routing, peer-died, library-version, link-fault]
  source: aws-ofi-nccl 2daf7d3 src/nccl_ofi_rdma.cpp
  examples: "n1:7:9 [0] ofi_process_cq:180 NCCL WARN NET/OFI Request 0x7f0000001000 completed with error. RC: 5. Error: 21"
- id: ofi-registration
  reason: RdmaRegistrationFailed
  text: [Unable to register memory, Could not register memory, Couldn't register memory, Unable to register MR, Failed to register memory,
         Could not register dummy buffer, Unable to register device memory]
  regex: 'OFI|libfabric|efa'
  fields: {fabric: EFA}
  causes: [memlock-limit, peermem-missing, resource-limit, library-version]
  source: aws-ofi-nccl 2daf7d3 src/cm/nccl_ofi_cm_resources.cpp
  examples: "n1:7:9 [0] NCCL WARN NET/OFI Unable to register memory (type = 2) for device 0. RC: -14, Error: Bad address"
- id: ofi-not-chosen
  role: warning  # NCCL goes on with another network
  reason: TransportUnavailable
  text: [Only EFA provider is supported, aws-ofi-nccl initialization failed, No eligible providers were found, Couldn't find any optimal provider,
         Unable to find a protocol that worked, Failed to initialize sendrecv protocol, Failed to initialize rdma protocol, OFI fi_getinfo() call failed]
  fields: {fabric: EFA}
  says: could not use EFA, so NCCL chose another network
  causes: [rdma-device-not-exposed, library-version, transport-setting]
  source: aws-ofi-nccl 2daf7d3 src/nccl_ofi_rdma.cpp
  examples: "n1:7:7 [0] nccl_net_ofi_create_plugin:261 NCCL WARN NET/OFI aws-ofi-nccl initialization failed"
- id: ofi-setup
  reason: RdmaSetupFailed
  text: [Couldn't open a fabric, Couldn't create domain, Couldn't allocate endpoint, Couldn't enable endpoint, Couldn't open CQ, Couldn't open AV,
         Couldn't create completion queue, Unable to insert remote address, Creating new endpoint for domain]
  fields: {fabric: EFA}
  causes: [memlock-limit, rdma-device-not-exposed, resource-limit, library-version]
  source: aws-ofi-nccl 2daf7d3 src/nccl_ofi_net.cpp
  examples: "n1:7:9 [0] NCCL WARN NET/OFI Couldn't enable endpoint. RC: -12, ERROR: Cannot allocate memory"
- id: efa-fork
  # The text lacks its first letter, whose case differs between releases.
  reason: RdmaSetupFailed
  text: [ibfabric EFA provider is operating in]
  fields: {fabric: EFA}
  says: forked while using EFA
  causes: [transport-setting]
  next: Set FI_EFA_FORK_SAFE=1
  source: libfabric af8ddbe prov/efa/src/efa_fork_support.c
  examples: ["the Libfabric EFA provider is operating in", "the libfabric EFA provider is operating in a condition"]

- id: gpu-memory-registration
  reason: RdmaRegistrationFailed
  text: [ibv_reg_mr, ibv_reg_dmabuf_mr, "failed to register address", "failed to register user buffer"]
  regex: ['reg_dmabuf_mr.*failed', 'failed.*(?:Bad address|Invalid argument|Operation not supported)', '(?:\(cuda\)|\(rocm\)|mem_type bit 0x2).*error']
  causes: [peermem-missing, iommu-enabled, memlock-limit, driver-version, acs-enabled]
  source: ucx 9466d10 src/ucp/core/ucp_mm.c
  examples: "n1:7:9 [0] misc/ibvwrap.cc:252 NCCL WARN Call to ibv_reg_mr failed with error Bad address"
- id: memory-registration
  reason: RdmaRegistrationFailed
  text: [ibv_reg_mr, ibv_exp_reg_mr, "ERROR failed to register ", "Couldn't allocate MR", "ibv_reg_dmabuf_mr"]
  regex: '(?i)fail|Couldn'
  source: [nccl 5067397 src/misc/ibvwrap.cc, ucx 9466d10 src/ucp/core/ucp_mm.c]
  examples: "n1:7:9 [0] misc/ibvwrap.cc:252 NCCL WARN Call to ibv_reg_mr_iova2 failed with error Cannot allocate memory"
- id: queue-allocation
  reason: RdmaSetupFailed
  text: [ibv_create_cq, ibv_create_qp, ibv_create_srq, ibv_alloc_pd, mlx5dv_create_qp, mlx5dv_devx_, "failed to create UD QP", "failed to create RC QP",
         set max locked memory, ibv_create_comp_channel, '"memlock" limits']
  regex: 'failed|memlock|locked memory'
  capture: '(?P<call>(?:ibv|mlx5dv)_\w+).*failed'
  causes: [memlock-limit, resource-limit, library-version, firmware]
  source: ucx 9466d10 src/uct/ib/base/ib_log.c
  examples: "n1:7:9 [0] misc/ibvwrap.cc:262 NCCL WARN Call to ibv_create_qp failed with error Cannot allocate memory"
- id: queue-connection
  reason: RdmaSetupFailed
  blame: none
  text: [ibv_modify_qp, ibv_create_ah, ibv_query_gid, "failed to modify", rdma_resolve_, ncclIbRoceGetVersionNum, failed to find a gid,
         "RDMA_CM_EVENT_", there is no valid pkey]
  regex: ['(?P<call>(?:ibv|rdma)_\w+).*failed.* on dev (?P<device>[\w.-]+)', '(?P<call>(?:ibv|rdma)_\w+).*failed', 'QP to|QP 0x|RoceGet|a gid|_ERROR|UNREACHABLE|pkey']
  says: could not connect an RDMA queue pair<< on {device}>>
  causes: [wrong-gid-index, wrong-hca, firewall-or-routing, rail-topology, rdma-device-not-exposed]
  source: nccl 5067397 src/misc/ibvwrap.cc
  examples: "n1:7:9 [0] misc/ibvwrap.cc:302 NCCL WARN Call to ibv_modify_qp failed with 110 Connection timed out, on dev mlx5_1:1, curr state INIT"
- id: mixed-link-types
  reason: RdmaSetupFailed
  blame: none
  text: [incompatible devices, is incompatible with the local, Detected mixed local Net device counts, but that NIC is not available]
  says: found adapters that do not fit its peers'
  causes: [wrong-hca, rail-topology, link-fault]
  source: nccl 5067397 src/transport/net_ib/connect.cc
  examples: "NET/IB : Attempted to connect incompatible devices: [0]mlx5_0:1/IB and [2]mlx5_2:1/RoCE. Try selecting NICs of only one link type"
- id: rdma-device-skipped
  role: warning  # the library goes on without the device
  reason: RdmaSetupFailed
  weight: 58
  text: [Unable to open device, Unable to query device, Unable to query port, ibv_open_device, ibv_query_device, ibv_get_device_list,
         no userspace device-specific driver found, couldn't load driver, rdma_create_event_channel]
  regex: 'NCCL|UCX|libibverbs|NET/IB'
  says: could not open an RDMA device
  causes: [rdma-device-not-exposed, library-version, wrong-hca]
  source: nccl 5067397 src/transport/net_ib/init.cc
  examples: "n1:7:7 [0] transport/net_ib.cc:220 NCCL WARN NET/IB : Unable to open device mlx5_3"
- id: verbs-call-failed
  reason: RdmaSetupFailed
  weight: 58
  blame: none
  text: [Call to ibv_, ibv_post_send, ibv_post_recv]
  regex: '(?P<call>ibv_\w+).*(?:failed|returned -)'
  unless: 'ibv_(?:query|set)_ece|ibv_fork_init|ibv_get_async_event'
  source: nccl 5067397 src/include/ibvwrap.h
  examples: "n1:7:9 [0] include/ibvwrap.h:90 NCCL WARN ibv_post_send() failed with error Invalid argument"
