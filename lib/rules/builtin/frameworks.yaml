# JAX, Ray, vLLM and DeepSpeed. Horovod is in mpi.yaml, and the launchers in launchers.yaml.
rules:
- id: jax-start-timeout
  reason: RendezvousFailed
  text: [Barrier timed out, "DEADLINE_EXCEEDED: ", "absl::Status: DEADLINE_EXCEEDED"]
  regex: 'PjRT_Client_Connect|Wait_for_all_tasks|WaitForAllTasks|RegisterTask|topolog|Deadline Exceeded|[Cc]onnect'
  unless: Shutdown
  says: gave up waiting for JAX's other processes
  examples: "XlaRuntimeError: DEADLINE_EXCEEDED: Barrier timed out. Barrier_id: PjRT_Client_Connect"
- id: jax-task-lost
  role: follow-on
  reason: PeerLost
  waited: true
  fatal: true
  text: [stopped sending heartbeats, heartbeat timeout. This indicates, JAX distributed service detected fatal errors, Shutdown barrier has failed,
         Shutdown barrier in coordination service has failed, Failed to send RPC to coordination service, Error polled from coordination service]
  examples: "UNAVAILABLE: The following tasks are unhealthy (stopped sending heartbeats):"
- id: xla-rendezvous-timeout
  role: follow-on
  reason: CollectiveTimeout
  waited: true
  text: [Termination timeout for, Barrier timed out, "GetKeyValue() timed out"]
  examples: "F rendezvous.cc:77] Termination timeout for `first call to collective operation 1` of 40 seconds exceeded."
- id: xla-rendezvous-slow
  reason: CollectiveStalled
  weight: 29
  text: [and may be stuck]
  examples: "E rendezvous.cc:38] This thread has been waiting for `acquire clique` for 10 seconds and may be stuck."
- id: xla-rendezvous-resumed
  role: context
  fact: success
  text: [Thread is unstuck]
  examples: "E rendezvous.cc:43] Thread is unstuck! Warning above was a false-positive."

- id: ray-memory-monitor
  reason: HostOutOfMemory
  blame: none  # Ray picks the worker to kill, not the one that took the memory
  text: [killed due to memory pressure, due to the node running low on memory, RayOutOfMemoryError, ray.exceptions.OutOfMemoryError]
  unless: '\b0 Workers \(tasks'
  says: was killed by Ray as its node ran out of memory
  confirms: host-memory
  examples: "ray.exceptions.OutOfMemoryError: Task was killed due to the node running low on memory."
- id: ray-worker-lost
  role: follow-on
  reason: PeerLost
  text: [The actor died unexpectedly, The actor is dead because, A worker died or was killed, has been marked dead, WorkerCrashedError,
         NodeDiedError, ActorUnavailableError, Worker unexpectedly exits with a connection error]
  says: lost a Ray worker
  causes: [peer-died, host-memory, stopped-from-outside]
  examples: "ray.exceptions.ActorDiedError: The actor died unexpectedly before finishing this task."
- id: ray-cannot-connect
  reason: RendezvousFailed
  text: [Failed to connect to GCS, Unable to connect to GCS, Cannot provide a placement group]
  says: could not join or fill its Ray cluster
  examples: "Failed to connect to GCS at address ray-head:6379 within 5 seconds."

- id: vllm-worker-silent
  role: follow-on
  reason: CollectiveTimeout
  weight: 27
  text: [Engine iteration timed out, "RPC call to execute_model timed out", "RPC call to sample_tokens timed out", RayChannelTimeoutError]
  says: gave up waiting for its workers
  examples: "TimeoutError: RPC call to execute_model timed out."
- id: vllm-worker-killed
  reason: ProcessKilled
  weight: 54
  blame: none
  text: ["died, exit code: -9"]
  says: had a worker killed by SIGKILL
  examples: "ERROR 01-01 10:00:00 multiproc_worker_utils.py:120] Worker VllmWorkerProcess pid 77 died, exit code: -9"
- id: vllm-engine-dead
  role: follow-on
  reason: PeerLost
  weight: 17
  text: [EngineDeadError, Engine core initialization failed, WorkerProc initialization failed, died unexpectedly, Engine process failed to start,
         "died, exit code: ", "RuntimeError: cancelled", Background loop has errored]
  says: lost a worker
  causes: [peer-died]
  examples: "RuntimeError: Engine core initialization failed. See root cause above."

- id: loss-scale-exhausted
  reason: ApplicationError
  weight: 61
  blame: none  # every rank sees the same overflow
  text: [loss scale already at minimum, Minimum loss scale reached]
  says: overflowed at the smallest loss scale
  next: "Train in bf16, or lower the learning rate and check the data for NaN"
  examples: "Exception: Current loss scale already at minimum - cannot decrease scale anymore. Exiting run."
- id: extension-mismatch
  reason: LibraryMismatch
  text: [CUDAMismatchException, does not match the version torch was compiled with, mismatches the version that was used to compile,
         were compiled with different CUDA, doesn't have NCCL built in, Torch not compiled with CUDA, cuDNN version incompatibility]
  unless: Warning
  examples: "RuntimeError: Distributed package doesn't have NCCL built in"
