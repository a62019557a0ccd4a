# Open MPI, MPICH and Horovod.
rules:
- id: mpi-rank-killed
  reason: ProcessKilled
  fatal: true
  traits: final
  text: ["exited on signal 9", " died from signal 9"]
  capture: &rank ['process rank (?P<rank>\d+) with PID (?P<pid>\d+) on node (?P<host>\S+)', '^(?P<host>\S+): rank (?P<rank>\d+) died']
  says: was killed by SIGKILL
  source: [ompi 439b23d orte/tools/orterun/help-orterun.txt, prrte 52d5e4b src/mca/schizo/prte/help-prun.txt]
  examples: "mpirun noticed that process rank 5 with PID 0 on node n2 exited on signal 9 (Killed)."
- id: mpi-rank-crashed
  reason: ProcessCrashed
  fatal: true
  traits: final
  text: ["exited on signal 11", "exited on signal 7 ", "exited on signal 4 ", "exited on signal 8 ", "KILLED BY SIGNAL: 11",
         " died from signal 11"]
  capture: *rank
  source: ompi 439b23d orte/tools/orterun/help-orterun.txt
  examples: "mpirun noticed that process rank 5 with PID 0 on node n2 exited on signal 11 (Segmentation fault)."
- id: mpi-connect-failed
  reason: SocketConnectFailed
  text: ["connect() to ", failed to TCP connect to a peer, received unexpected process identifier, "Unable to connect to the peer",
         detected an inbound MPI TCP connection request]
  regex: ['connect\(\) to (?P<peer>[\w.]+)\S* failed', 'TCP|process identifier|the peer']
  next: "Name the interface that reaches the other pods: mpirun --mca btl_tcp_if_include eth0"
  source: ompi 8efebee opal/mca/btl/tcp/btl_tcp_endpoint.c
  examples: "[n1][[100,1],0][btl_tcp_endpoint.c:800:mca_btl_tcp_endpoint_complete_connect] connect() to 172.17.0.1 failed: Connection refused (111)"
- id: mpi-unreachable
  reason: TransportUnavailable
  blame: none
  text: [processes are unable to reach each other, No components were able to be opened in the, "PML add procs failed", "PML ucx cannot be selected",
         ", but peer ", OFI get address vector map failed, "OFI addrinfo() failed", "Failed to create UCP worker"]
  regex: 'MPI|PML|pml|OFI|UCP|components'
  weight: 66
  source: ompi 8efebee ompi/mca/bml/r2/help-mca-bml-r2.txt
  examples: "At least one pair of MPI processes are unable to reach each other for"
- id: mpi-daemons-not-started
  reason: RendezvousFailed
  text: [unable to reliably start one or more daemons, "ssh: connect to host", "ssh: Could not resolve hostname", Host key verification failed,
         "Permission denied (publickey", does not know how to route a message, not enough slots available, daemon has unexpectedly failed after launch,
         was unable to complete a TCP connection, Launch proxy failed, 'unable to connect from "']
  source: [prrte 52d5e4b src/mca/errmgr/base/help-errmgr-base.txt, mpich 6a79bf6 src/pm/hydra/lib/utils/sock.c]
  says: could not start its processes on another host
  causes: [rendezvous-config, firewall-or-routing, wrong-socket-interface]
  examples: "ORTE was unable to reliably start one or more daemons."
- id: mpi-peer-lost
  role: follow-on
  reason: PeerLost
  waited: true
  text: [has lost communication with a remote daemon, "readv failed: Connection", "writev failed: ", peer process has unexpectedly disconnected,
         Horovod has been shut down]
  source: [ompi 8efebee opal/mca/btl/tcp/help-mpi-btl-tcp.txt, horovod 2626dc8 horovod/common/common.h]
  examples:
  - "ORTE has lost communication with a remote daemon."
  - "HorovodInternalError: Horovod has been shut down. This was caused by an exception on one of the ranks"
- id: slingshot-peer-lost
  role: follow-on
  reason: PeerLost
  waited: true
  text: [PTLTE_NOT_FOUND, "- UNDELIVERABLE", "(UNDELIVERABLE)"]
  fields: {fabric: Slingshot}
  says: found a peer gone over Slingshot
  causes: [peer-died, link-fault]
  examples: "MPIDI_OFI_handle_cq_error(1000): OFI poll failed (ofi_events.c:1000:MPIDI_OFI_handle_cq_error:Input/output error - PTLTE_NOT_FOUND)"
- id: mpich-ofi-failed
  reason: RdmaCompletionError
  weight: 45
  text: OFI poll failed
  says: had a libfabric operation fail under MPICH<< ({detail})>>
  causes: [peer-died, link-fault, resource-limit]
  source: mpich 6a79bf6 src/mpid/ch4/netmod/ofi/errnames.txt
  examples: "MPIDI_OFI_handle_cq_error(600): OFI poll failed (default nic=cxi0: Input/output error)"
- id: slingshot-queue-full
  reason: RdmaSetupFailed
  weight: 62
  blame: none
  text: [LE resources not recovered during flow control, Event Queue overflow]
  fields: {fabric: Slingshot}
  says: ran out of room in a Slingshot adapter's queues
  causes: [transport-setting]
  next: Set FI_CXI_RX_MATCH_MODE=hybrid and FI_CXI_DEFAULT_CQ_SIZE=131072
  source: libfabric af8ddbe prov/cxi/src/cxip_msg_hpc.c
  examples: "libfabric:7:cxi:core:cxip_ux_onload_cb():2600<warn> LE resources not recovered during flow control. FI_CXI_RX_MATCH_MODE=[hybrid|software] is required"
- id: mpich-cannot-read-neighbour
  reason: SharedMemoryFailed
  weight: 62
  blame: none
  text: ["process_vm_readv: ", "process_vm_readv failed"]
  unless: 'No such process|errno 3\)'
  says: could not read a neighbour's memory under MPICH<< ({detail})>>
  causes: [transport-setting, namespace-isolation, shm-permissions]
  next: "If the buffer is on a GPU, turn on MPI's GPU support (on a Cray, MPICH_GPU_SUPPORT_ENABLED=1). In a container, allow SYS_PTRACE"
  source: mpich 6a79bf6 src/mpi/errhan/errnames.txt
  examples: "MPIDI_CMA_copy_data(100): process_vm_readv failed (errno 14)"
- id: mpi-truncated
  reason: CollectiveMismatch
  text: [MPI_ERR_TRUNCATE, "Message truncated, error stack", message sizes do not match across processes]
  source: [ompi 8efebee ompi/errhandler/errcode.c, mpich 6a79bf6 src/mpi/errhan/errnames.txt]
  says: received a message of another size than it expected
  examples: "[n1:7] *** MPI_ERR_TRUNCATE: message truncated"
- id: mpi-init-failed
  # Lighter than a lost peer, and than the transport's own complaint.
  reason: RendezvousFailed
  weight: 29
  fatal: true
  text: ["An error occurred in MPI_Init", "Fatal error in PMPI_Init", "Fatal error in MPI_Init", "Fatal error in internal_Init", "It looks like MPI_INIT failed",
         "It looks like orte_init failed", "It looks like opal_init failed", "PMIx_Init failed for the", "appears to have been direct launched using"]
  says: could not start MPI
  causes: [library-version, rendezvous-config, transport-setting, rdma-device-not-exposed]
  next: "Start it with the launcher of the MPI that it was built with, or under Slurm with a plug-in from srun --mpi=list<<. What MPI printed first: {context}>>"
  source:
  - ompi 8efebee ompi/errhandler/errhandler_predefined.c, ompi/runtime/help-mpi-runtime.txt
  - ompi 4.1.6 orte/mca/ess/base/help-ess-base.txt
  - mpich 6a79bf6 src/mpi/errhan/errutil.c
  examples: ["*** An error occurred in MPI_Init_thread", "Abort(1090191) on node 0: Fatal error in PMPI_Init: Other MPI error, error stack:"]
- id: mpi-cannot-launch
  reason: ApplicationError
  owner: config
  weight: 40
  blame: none
  fatal: true
  traits: final
  text: [was unable to launch the specified application, was unable to find the specified executable, has detected an attempt to run as root,
         execvp error on file]
  subject: MPI's launcher
  says: did not start the program<< ({detail})>>
  causes: [job-settings]
  source: [prrte 52d5e4b src/mca/schizo/prte/help-prun.txt, mpich 6a79bf6 src/pm/hydra/lib/utils/launch.c]
  examples: "mpirun was unable to find the specified executable file, and therefore did"
- id: hydra-rank-killed
  role: follow-on  # Hydra kills the rest once one process has failed
  reason: ProcessKilled
  weight: 23
  fatal: true
  traits: final
  text: ["KILLED BY SIGNAL: 9", "EXIT STRING: Killed"]
  says: was killed by SIGKILL
  source: mpich 6a79bf6 src/pm/hydra/mpiexec/mpiexec.c
  examples: "YOUR APPLICATION TERMINATED WITH THE EXIT STRING: Killed (signal 9)"
- id: pals-rank-failed
  role: follow-on
  reason: ApplicationError
  weight: 14
  fatal: true
  traits: final
  text: " exited with code "
  regex: '(?:^|: )rank \d+ exited with code (?P<exit_code>\d+)'
  says: exited with {exit_code}
  examples: "n1: rank 4 exited with code 1"
- id: mpi-aborted
  role: follow-on
  reason: ApplicationError
  weight: 14
  fatal: true
  traits: final
  text: [MPI_ABORT was invoked, a non-zero exit code. Per user-direction, processes exited with non-zero status, "exited on signal ",
         BAD TERMINATION OF ONE OF YOUR, "Fatal error in PMPI_", "Fatal error in MPI_", "*** An error occurred in MPI_", has exited due to process rank,
         application called MPI_Abort, "MPICH ERROR [Rank ", " died from signal ", "Fatal error in internal_", TERMINATED WITH THE EXIT STRING]
  unless: 'EXIT STRING: (?:Segm|Bus|Illegal|Floating)'
  says: ended with an error
  source: ompi 8efebee ompi/mpi/help-mpi-api.txt
  examples: "MPI_ABORT was invoked on rank 3 in communicator MPI_COMM_WORLD"

- id: horovod-missing-ranks
  reason: CollectiveStalled
  weight: 36
  blame: named
  text: ["[missing ranks:"]
  regex: 'missing ranks: ?(?P<ranks>[\d, ]+)'
  says: never submitted the tensors that Horovod is waiting for
  causes: [rank-divergence, slow-rank]
  source: horovod 42c0977 horovod/common/operations.cc
  examples: "HorovodAllreduce_gradients_0 [missing ranks: 2, 3]"
- id: horovod-stall
  reason: CollectiveStalled
  text: [are waiting for remainder of ranks, have been stalled for more than, stalled for longer than]
  says: waited for tensors that only some ranks had submitted
  causes: [rank-divergence, slow-rank]
  source: horovod 2626dc8 horovod/common/stall_inspector.cc
  examples:
  - "One or more tensors were submitted by subset of ranks and are waiting for remainder of ranks for more than 60 seconds."
  - 'One or more rank (marked by "!") is stalled for longer than 300 seconds. Will shutdown.'
- id: horovod-mismatch
  reason: CollectiveMismatch
  text: ["One rank sent a tensor", "One rank sent factors", "One rank sent reduction op", "One rank had type", "One rank did an", "One rank specified "]
  source: horovod 2626dc8 horovod/common/controller.cc
  examples: "Mismatched ALLREDUCE tensor shapes: One rank sent a tensor of shape [8], but another rank sent a tensor of shape [4]."
- id: pmix-init-failed
  reason: RendezvousFailed
  weight: 40
  text: It looks like pmix_init failed
  says: could not start PMIx, which joins it to its launcher
  causes: [library-version, rendezvous-config]
  next: "Use an MPI whose PMIx fits the launcher's, or under Slurm try PMIX_MCA_psec=^munge or srun --mpi=pmi2"
  source: ompi 439b23d opal/mca/pmix/pmix3x/pmix/src/runtime/help-pmix-runtime.txt
  examples: "It looks like pmix_init failed for some reason; your parallel process is"
