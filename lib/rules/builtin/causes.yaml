# What lies behind a failure, and the step that checks or cures it. docs/rules.md explains the keys.
causes:
- id: duplicate-hostname
  owner: config
  at-start: true
  why: Two machines with one hostname or one NCCL_HOSTID are taken for the same machine.
  next: "Give each pod its own hostname, and do not set NCCL_HOSTID job-wide. Compare: {exec|}sh -c 'hostname; printenv NCCL_HOSTID'"
- id: acs-enabled
  owner: node
  at-start: true
  why: PCIe Access Control Services send traffic between GPU and adapter through the CPU, where it can stall or be refused.
  unfit-on: efa
  next: "On {the_node|the node}, as root, look for ReqRedir+ on the switches above the GPUs: lspci -vvv | grep ACSCtl"
- id: iommu-enabled
  owner: node
  at-start: true
  why: A translating IOMMU can block direct access to GPU memory.
  next: "On {the_node|the node}, boot with iommu=pt if this prints DMA: sort -u /sys/kernel/iommu_groups/*/type"
- id: peermem-missing
  owner: node
  at-start: true
  why: An adapter reaches GPU memory only through the peer-memory module or dma-buf.
  next: "On {the_node|the node}: modprobe nvidia_peermem. To test without GPUDirect, set NCCL_NET_GDR_LEVEL=LOC"
  next-on-efa: "On {the_node|the node}, update the EFA driver and look for 'Acquired peer memory': dmesg | grep -i efa"
- id: memlock-limit
  owner: config
  why: RDMA pins memory, and the container may lock too little.
  next: "Add the IPC_LOCK capability, or raise the runtime's memlock limit, unless this says unlimited: {exec|}sh -c 'ulimit -l'"
- id: shm-too-small
  owner: config
  why: A container has 64 MiB of /dev/shm unless it is given more.
  next: "Mount an emptyDir with medium: Memory at /dev/shm (with Docker, --shm-size=8g). See its size: {exec|}df -h /dev/shm"
- id: shm-permissions
  owner: config
  at-start: true
  why: The process may not write to /dev/shm, or may not read its neighbour's memory.
  next: "Run every rank as one user, with a writable /dev/shm: {exec|}ls -ld /dev/shm"
- id: wrong-socket-interface
  owner: config
  at-start: true
  why: The interface that was named or chosen is missing, or does not reach the other pods.
  next: "Set NCCL_SOCKET_IFNAME and GLOO_SOCKET_IFNAME to an interface that reaches the other pods: {exec|}ls /sys/class/net"
- id: firewall-or-routing
  owner: fabric
  at-start: true
  why: A firewall, a NetworkPolicy or a missing route stops traffic between the pods. Ranks use ports chosen at random.
  next: "Allow all TCP between the job's hosts<<, {peer} among them>><<: {kubectl} get networkpolicy>>"
  next-on-efa: >-
    EFA needs a security group that allows all traffic to and from itself, and nodes in one subnet:
    aws ec2 describe-security-group-rules
- id: wrong-hca
  owner: config
  at-start: true
  why: The job picked an adapter that is down, or on a network that its peers are not on.
  next: "Set NCCL_IB_HCA (for UCX, UCX_NET_DEVICES) to the adapters of the training network only: {exec|}ibv_devinfo"
  next-on-efa: "Request every EFA device of the node (vpc.amazonaws.com/efa), and check: {exec|}fi_info -p efa"
- id: wrong-gid-index
  owner: config
  at-start: true
  why: On RoCE the GID index picks the address and protocol version, and the right one differs between pods.
  unfit-on: [efa, slingshot, socket]
  next: >-
    Unset NCCL_IB_GID_INDEX (NCCL 2.21.5 and later choose it), or set it to a RoCE v2 entry with the pod's address:
    {exec|}ibv_devinfo -v<< -d {device}>>
- id: mtu-mismatch
  owner: fabric
  at-start: true
  why: Small messages pass and large ones are dropped when the ports and switches disagree on the MTU.
  next: "Compare active_mtu at both ends, and with the switches: {exec|}ibv_devinfo<< -d {device}>>"
- id: fabric-congestion
  owner: fabric
  why: Packets were dropped or delayed for longer than the adapter retries.
  next: "Set NCCL_IB_TIMEOUT=22, and check PFC and ECN. On {the_node|the node}: grep . /sys/class/infiniband/{device|*}/ports/1/hw_counters/*"
  next-on-efa: "On {the_node|the node}, look for growing drops and retransmissions: grep . /sys/class/infiniband/*/ports/1/hw_counters/*"
- id: link-fault
  owner: fabric
  why: A cable, transceiver, adapter or switch port is down or flapping.
  next-on:
    stall: "On each node, look for a port that is down: {exec|}sh -c 'grep . /sys/class/infiniband/*/ports/*/state'"
    socket: "On {the_node|the node}, look for errors and drops: ip -s link"
    slingshot: "On {the_node|the node}, look at the state of the links: cxi_stat"
  next: "On {the_node|the node}<< and at {peer}>>, look for link_downed and errors: grep . /sys/class/infiniband/{device|*}/ports/1/counters/*"
  next-on-efa: "On {the_node|the node}, look for errors, and replace the instance if they grow: grep . /sys/class/infiniband/*/ports/1/hw_counters/*"
- id: firmware
  owner: node
  why: The adapter's or the server's firmware is faulty, or differs between nodes.
  next: "On {the_node|the node}, compare with a healthy node and read the kernel log: cat /sys/class/infiniband/{device|*}/fw_ver; dmesg | tail -n 50"
- id: rdma-device-not-exposed
  owner: config
  at-start: true
  why: The container cannot open an RDMA device, or lacks the library that drives it.
  next: "Request the RDMA resource in the pod, and install ibverbs-providers in the image. Check: {exec|}ls /dev/infiniband"
  next-on-efa: "Request vpc.amazonaws.com/efa in the pod, and check: {exec|}fi_info -p efa"
- id: namespace-isolation
  owner: config
  at-start: true
  why: Processes that look local to each other are in different containers, and cannot share memory or see each other's GPUs.
  next: "Run a node's ranks in one pod that holds all of their GPUs. To test, set NCCL_P2P_DISABLE=1 NCCL_SHM_DISABLE=1"
- id: no-p2p-path
  owner: node
  at-start: true
  why: These GPUs have no direct path, which is normal across CPU sockets and on consumer cards.
  next: "Use GPUs of one island, or set NCCL_P2P_DISABLE=1. See the islands: {exec|}nvidia-smi topo -p2p r"
- id: p2p-broken
  owner: node
  at-start: true
  why: The driver offers direct access between GPUs, but data does not get through.
  next: "Run again with NCCL_P2P_DISABLE=1. If that cures it, check ACS, the IOMMU and the driver on {the_node|the node}"
- id: amdgpu-inbox-driver
  owner: node
  at-start: true
  why: The kernel's own amdgpu driver lacks the calls behind ROCm's legacy IPC mode.
  next: >-
    Install amdgpu-dkms on {the_node|the node}, or with ROCm 6.3 or later set HSA_ENABLE_IPC_MODE_LEGACY=0. This file exists
    only with AMD's driver: cat /sys/module/amdgpu/version
- id: ipc-mode-setting
  owner: config
  at-start: true
  why: The chosen way of sharing GPU memory does not work with this driver or container.
  next: "On AMD, flip HSA_ENABLE_IPC_MODE_LEGACY between 0 and 1. On NVIDIA, try NCCL_CUMEM_ENABLE=0 or NCCL_CUMEM_HOST_ENABLE=0"
- id: fabric-manager
  owner: node
  why: NVSwitch systems need Fabric Manager, of the driver's version, and a GPU reset after it restarts.
  next: "On {the_node|the node}: systemctl status nvidia-fabricmanager. Until it is mended, NCCL_NVLS_ENABLE=0 may get the job going"
- id: imex
  owner: config
  at-start: true
  why: NVLink between nodes needs the IMEX service, and an IMEX channel in the container.
  next: "Claim a ComputeDomain for the pod, or set NCCL_MNNVL_ENABLE=0. Check: {exec|}ls /dev/nvidia-caps-imex-channels"
- id: driver-version
  owner: node
  at-start: true
  why: The node's driver is older than the image needs, or was upgraded without a reboot.
  next: "Upgrade or reboot {the_node|the node}, or use an image for an older CUDA. Compare: {exec|}nvidia-smi"
- id: library-version
  owner: config
  why: The image mixes builds that do not fit each other or the GPU, or the pods run different images.
  next: "Pin one image by digest for every pod, and compare its parts: {exec|}python -m torch.utils.collect_env"
- id: gpu-fault
  owner: node
  why: A GPU, its memory or an NVLink is failing.
  next: "Resubmit away from {the_node|the node}, and there look for Xid errors: dmesg | grep -i xid; nvidia-smi -q -d ECC,ROW_REMAPPER"
  next-on:
    stall: "Run again with CUDA_LAUNCH_BLOCKING=1 to stop on the kernel's line, and check the GPU<< of {the_node}>>: {exec|}nvidia-smi<< -q -i {gpu}>>"
- id: gpu-not-exposed
  owner: config
  at-start: true
  why: The container was given no GPU, or lost its access.
  next: "Request nvidia.com/gpu or amd.com/gpu, and check CUDA_VISIBLE_DEVICES: {exec|}nvidia-smi -L"
- id: device-assignment
  owner: config
  at-start: true
  why: Ranks do not each pick their own GPU, or the pod has more ranks than GPUs.
  next: "Call torch.cuda.set_device(LOCAL_RANK) first, and start no more ranks than this lists: {exec|}nvidia-smi -L"
- id: rank-divergence
  owner: code
  why: Ranks took different paths through the code, or had different amounts of data, and so made different calls.
  next: "Look for a branch or a shape that depends on the rank or its data. To stop at the first such call, set TORCH_DISTRIBUTED_DEBUG=DETAIL"
  next-on:
    stall: "Make every rank reach <<{code} and >>{waiting_code|the collective that they wait in} equally often. Look for uneven data, or a collective under if rank == 0"
    deadlock: "Give the ranks one order of calls, or put each rank's sends and receives in one batch_isend_irecv or ncclGroupStart"
- id: slow-rank
  owner: code
  why: A rank was busy or stuck outside the collective, as in a data loader, a checkpoint or a compile.
  next: "See what that rank was doing (py-spy dump, if it is alive), and raise the timeout if the pause is meant<<: {logs}>>"
  next-on:
    stall: "Find what holds up {code|that rank}<<. Its output: {logs}>>"
    stall-in-kernel: "It waits inside the kernel, as on a mount that hangs. Check its mounts<< on {the_node}>>: {exec|}timeout 5 df"
    undecided: "Run whichrank stacks, and look for a rank that neither waits in a collective nor for its GPU"
- id: frozen-process
  why: A process is alive but does not run. It was stopped, is stuck in the kernel or the driver, or holds Python's lock.
  next: "Look at its state (T is stopped, D is in the kernel) with ps -eo pid,stat,wchan:20,cmd, then py-spy dump --native<<. Its output: {logs}>>"
  next-on:
    stall: "Find what stopped it. To let it go on<<, on {the_node}>>: {exec|}kill -CONT {pid|PID}"
- id: peer-died
  why: A process at the other end had exited, crashed or been killed.
  next: "Find the process that ended first<<, at {peer}>>, and diagnose its output<<: {kubectl} get pods -o wide>>"
- id: gpu-memory
  owner: code
  why: The job needs more GPU memory than is free.
  next: "Lower the batch size or sequence length, or shard more. If much is reserved but unallocated, set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True"
  next-on:
    jax: "Lower the batch size, or shard or rematerialise more. JAX takes 75% of a GPU unless XLA_PYTHON_CLIENT_MEM_FRACTION says otherwise"
    vllm: "Lower --gpu-memory-utilization, --max-num-seqs or --max-model-len, or spread the model over more GPUs with --tensor-parallel-size"
    sglang: "Lower --mem-fraction-static, --chunked-prefill-size or --cuda-graph-max-bs, or spread the model over more GPUs with --tp-size"
    trtllm: "Lower free_gpu_memory_fraction, max_batch_size or max_num_tokens"
    verl: "Lower the micro-batch size per GPU or the rollout's gpu_memory_utilization, or offload parameters and optimizer"
- id: host-memory
  owner: config
  why: The kernel kills a process when its container or node runs out of memory. /dev/shm counts too.
  next: "Raise the memory limit, or use fewer data-loader workers<<. Look for OOMKilled: {kubectl} describe pod {pod}>>"
  next-on:
    slurm: "Raise --mem, or use fewer data-loader workers. See what the job used: sacct -o JobID,State,ReqMem,MaxRSS"
    pbs: "Raise mem in the job's select statement, or use fewer data-loader workers"
    lsf: "Raise -M and rusage[mem], or use fewer data-loader workers"
- id: program-bug
  owner: code
  why: The program, or the data given to it, is at fault.
  next: "Run one process under a debugger, on the input that it failed on<<, and stop at {code}>><<. What led up to it: {context}>>"
  next-on:
    stall: "Find what the ranks wait for<< in {waiting_code}>>, such as each other, storage, a service or a link"
- id: numerical-error
  owner: code
  why: The loss or a gradient became NaN or infinite, from a bad batch, too high a learning rate or too narrow a type.
  next: "Replay that step's batch from the last checkpoint. If it fails again, mend the data or the learning rate; if not, suspect the GPU"
- id: job-settings
  owner: config
  at-start: true
  why: The job's arguments do not fit each other, or the resources that it was given.
  next: "Change the argument that the message names, so that it fits the numbers of nodes and GPUs"
- id: stuck-kernel
  why: On some rank, a GPU kernel that was queued before the collective has not ended.
  next: "Run again with CUDA_LAUNCH_BLOCKING=1. The stuck rank then never enters the collective, and its dump names the line"
- id: rendezvous-config
  owner: config
  at-start: true
  why: The processes disagree on the address, the port or their number, or one was never started.
  next: "Check that every process started, and that all agree: {exec|}printenv MASTER_ADDR MASTER_PORT WORLD_SIZE RANK"
  next-on:
    jax: "Check that every process started, and that all give jax.distributed.initialize one coordinator_address and num_processes"
- id: transport-setting
  owner: config
  at-start: true
  why: A setting rules out the transports that would work, or differs between ranks.
  next: "Remove the settings that you do not need, and make the rest equal in every pod: {exec|}sh -c 'env | grep -E \"^(NCCL|UCX|FI|OMPI)_\"'"
- id: resource-limit
  owner: config
  why: The container ran out of open files, processes, or another limited resource.
  next: "Raise the limit that the message names: {exec|}sh -c 'ulimit -a'"
- id: stopped-from-outside
  why: A signal, a pre-emption, an eviction or a time limit ended it. The job itself may be sound.
  next: "Resubmit from the last checkpoint<<, and see who stopped it: {kubectl} get events>><< --field-selector involvedObject.name={pod}>>"
  next-on:
    slurm: "Resubmit from the last checkpoint, with a longer --time if it ran out. See who stopped it: sacct -X -o JobID,State%30,Elapsed,Timelimit"
    pbs: "Resubmit from the last checkpoint, with a longer walltime if it ran out"
    lsf: "Resubmit from the last checkpoint, with a longer -W if it ran out"
- id: disk-full
  owner: config
  why: A volume or a quota is full.
  next: "Free or enlarge the volume that checkpoints and caches go to: {exec|}df -h"
- id: rail-topology
  owner: fabric
  at-start: true
  why: Adapters on different rails cannot reach each other, and NCCL crossed between them.
  next: "Set NCCL_CROSS_NIC=0, and give every pod the same adapters in the same order with NCCL_IB_HCA"
- id: node-failure
  owner: node
  why: The node stopped, or lost its network.
  next: "Resubmit, and look at {the_node|the node}<<: {kubectl} describe node {node}>>"
  next-on:
    stall: "Check that {the_node|its node} is up and reachable<<: {kubectl} describe node {node}>>"
    slurm: "Resubmit, and see why the node is down: sinfo -R"
- id: container-spec
  owner: config
  why: The container's command, working directory or mounts do not fit its image or its node.
  next: "Correct what the kubelet's message names in the pod's spec<<: {kubectl} describe pod {pod}>>"
- id: kubelet-rejected
  why: The kubelet would not run a pod that was scheduled to its node, as when the device plugin has no healthy GPU for it.
  next: "Resubmit, and see what {the_node|the node} has to allocate<<: {kubectl} describe node {node}>>"
- id: image-not-pulled
  owner: config
  why: The kubelet cannot pull the image of one of the job's pods, so the others wait for it.
  next: "Correct the image's name or its pull secret<<: {kubectl} describe pod {pod}>>"
- id: pod-refused
  owner: config
  why: A quota, a LimitRange or an admission policy refuses one of the job's pods, so the others wait for it.
  next: "Make the pod fit what refuses it<<: {kubectl} get events --field-selector type=Warning>>"
- id: pod-not-started
  why: One of the job's pods has a node but has not started, so the others wait for it.
  next: "See what the pod's Events and init containers say<<: {kubectl} describe pod {pod}>>"
- id: not-scheduled
  owner: config
  why: The cluster had no room for one of the job's pods, so the others waited for it.
  next: "See what it lacks, and consider gang scheduling<<: {kubectl} describe pod {pod}>>"
- id: storage-or-network
  why: A file system or a service that the program depends on failed.
  next: "Check the path or the service that the message names, then resubmit<<: {logs}>>"
