# JAX and XLA.
rules:
- id: jax-start-timeout
  reason: RendezvousFailed
  text: [Barrier timed out, "DEADLINE_EXCEEDED: ", "absl::Status: DEADLINE_EXCEEDED"]
  regex: 'PjRT_Client_Connect|Wait_for_all_tasks|WaitForAllTasks|RegisterTask|topolog|Deadline Exceeded|[Cc]onnect'
  unless: Shutdown
  fields: &jax {framework: jax}
  says: gave up waiting for JAX's other processes
  source: xla a4771e3 xla/tsl/distributed_runtime/coordination/coordination_service.cc
  examples: "XlaRuntimeError: DEADLINE_EXCEEDED: Barrier timed out. Barrier_id: PjRT_Client_Connect"
- id: jax-task-lost
  role: follow-on
  reason: PeerLost
  waited: true
  fatal: true
  text: [stopped sending heartbeats, heartbeat timeout. This indicates, JAX distributed service detected fatal errors, Shutdown barrier has failed,
         Shutdown barrier in coordination service has failed, Failed to send RPC to coordination service, Error polled from coordination service,
         Polled an error from coordination service, unexpectedly tried to connect with a different incarnation]
  fields: *jax
  says: lost another of JAX's processes
  source: xla a4771e3 xla/tsl/distributed_runtime/coordination/coordination_service.cc
  examples:
  - "UNAVAILABLE: The following tasks are unhealthy (stopped sending heartbeats):"
  - "E0101 10:00:00.000000 7 coordination_service_agent.cc:332] Polled an error from coordination service (this can be an error from this or another task)."
- id: jax-coordinator-unreachable
  role: warning  # it tries again
  reason: RendezvousFailed
  weight: 32
  traits: last-words
  text: failed to connect to all addresses
  regex: 'CoordinationService|coordination|WatchTasks|WatchJobState|RegisterTask|PollForError'
  fields: {framework: jax}
  says: could not reach JAX's coordinator
  causes: [peer-died, rendezvous-config, firewall-or-routing]
  next: "Check that process 0 is running, and that every process names its address and port as the coordinator"
  examples: "WatchTasksAsync failed for task 9: UNAVAILABLE: failed to connect to all addresses"
- id: xla-rendezvous-timeout
  role: follow-on
  reason: CollectiveTimeout
  waited: true
  text: [Termination timeout for, Termination timeout of, Barrier timed out, "GetKeyValue() timed out"]
  fields: *jax
  says: gave up waiting for its peers<< ({detail})>>
  source: xla 1656956 xla/service/rendezvous.cc
  examples: "F rendezvous.cc:77] Termination timeout for `first call to collective operation 1` of 40 seconds exceeded."
- id: xla-rendezvous-slow
  reason: CollectiveStalled
  weight: 29
  text: [and may be stuck]
  capture: 'waiting for (?P<detail>.*) and may be stuck'
  fields: *jax
  says: waited<< for {detail}>>
  source: xla 1656956 xla/service/rendezvous.cc
  examples: "E rendezvous.cc:38] This thread has been waiting for `acquire clique` for 10 seconds and may be stuck."
- id: xla-rendezvous-resumed
  role: context
  fact: ready
  text: [Thread is unstuck]
  source: xla 1656956 xla/service/rendezvous.cc
  examples: "E rendezvous.cc:43] Thread is unstuck! Warning above was a false-positive."
- id: jax-without-gpu
  role: warning  # it goes on, on the CPU
  reason: GpuUnavailable
  text: "CUDA backend failed to initialize: "
  capture: 'to initialize: (?P<detail>.*)'
  says: could not start CUDA, and fell back to the CPU<< ({detail})>>
  causes: [library-version, driver-version, gpu-not-exposed]
  source: jax cec06d1 jax/_src/xla_bridge.py
  examples: "CUDA backend failed to initialize: Unable to load cuFFT."
- id: tensorflow-collective-mismatch
  reason: CollectiveMismatch
  text: [Shape mismatch in the collective instance, " is joining a group with size", " is joining a group with incompatible"]
  says: found that devices disagree on a collective's shape or members
  confirms: rank-divergence
  examples: "Shape mismatch in the collective instance 7. Op at device /job:worker/replica:0/task:1/device:GPU:0 expected shape [8]"
- id: xla-dnn-unusable
  reason: LibraryMismatch
  weight: 62
  text: DNN library initialization failed
  fields: *jax
  says: could not start cuDNN under XLA
  causes: [library-version, gpu-memory, driver-version]
  examples: "XlaRuntimeError: FAILED_PRECONDITION: DNN library initialization failed. Look at the errors above for more details."
