# Ray, Ray Train and verl.
rules:
- id: ray-memory-monitor
  reason: HostOutOfMemory
  blame: none  # Ray picks the worker to kill, not the one that took the memory
  text: [killed due to memory pressure, due to the node running low on memory, RayOutOfMemoryError, ObjectStoreFullError,
         ray.exceptions.OutOfMemoryError]
  unless: '\b0 Workers \(tasks'
  says: was killed by Ray as its node ran out of memory
  confirms: host-memory
  source: ray 2.54.0 raylet
  examples: "ray.exceptions.OutOfMemoryError: Task was killed due to the node running low on memory."
- id: ray-actor-dismissed
  role: context
  fact: retraction
  text: ["because it was killed by `ray.kill`", because all references to the actor were removed]
  unless: 'Error'
  fields: {lines: 8}
  source: ray 2.54.0 _raylet.so
  examples: "The actor is dead because it was killed by `ray.kill`."
- id: verl-worker-died
  # A worker's name ends in its placement group and its place there, so only in group 0 is that the rank.
  role: follow-on
  reason: PeerLost
  weight: 26
  blame: self
  text: "WorkerDict_0:"
  regex: '\sname: \w*WorkerDict_0:(?P<rank>\d+)\s*$'
  says: died, as Ray reports
  causes: [peer-died, host-memory, gpu-fault]
  next: &ray-worker "Read the dead worker's own log, worker-*.err in /tmp/ray/session_latest/logs on its node, and there: dmesg -T | grep -iE 'out of memory|xid'"
  source: verl 0.7.0 verl/single_controller/ray/base.py
  examples: "\tname: AbCdEfWorkerDict_0:2"
- id: ray-worker-lost
  role: follow-on
  reason: PeerLost
  weight: 24
  text: [The actor died unexpectedly, The actor is dead because, A worker died or was killed, has been marked dead, WorkerCrashedError,
         NodeDiedError, ActorUnavailableError, Worker unexpectedly exits with a connection error, OwnerDiedError, ObjectLostError,
         A worker health check failed, the node it was running on is dead]
  unless: 'ray\.kill|all references to the actor'
  says: lost a Ray worker
  causes: [peer-died, host-memory, stopped-from-outside]
  next: *ray-worker
  source: ray 2.54.0 ray/exceptions.py, raylet, gcs_server
  examples: "ray.exceptions.ActorDiedError: The actor died unexpectedly before finishing this task."
- id: raylet-lost
  role: follow-on
  reason: PeerLost
  weight: 24
  text: [The Raylet died, Raylet is terminated, LocalRayletDiedError, local raylet died, marked this node as dead, marked as dead]
  regex: '[Rr]aylet|GCS'
  says: lost its node's raylet
  causes: [host-memory, peer-died, node-failure, stopped-from-outside]
  next: "Read raylet.out and dashboard_agent.log in /tmp/ray/session_latest/logs on that node, and there: dmesg -T | grep -i 'out of memory'"
  examples: "ray.exceptions.LocalRayletDiedError: The task's local raylet died. Check raylet.out for more information."
- id: ray-train-failed
  role: follow-on
  reason: ApplicationError
  weight: 13
  fatal: true
  traits: final
  text: [WorkerGroupError, TrainingFailedError, Training failed due to, The actor died because of an error raised in its creation task]
  says: had a Ray worker fail
  source: ray 2.54.0 ray/train/v2/api/exceptions.py
  examples: "ray.train.WorkerGroupError: Training failed due to worker errors:"
- id: ray-cannot-connect
  reason: RendezvousFailed
  text: [Failed to connect to GCS within, "Failed to connect to GCS. ", Cannot provide a placement group, worker group startup timed out after,
         The current node timed out during startup, Could not find any running Ray instance, Failed to connect to Ray cluster]
  says: could not join or fill its Ray cluster<< ({detail})>>
  causes: [rendezvous-config, firewall-or-routing, peer-died]
  next: &ray-status "Check that RAY_ADDRESS names the head, and that every node has joined: {exec|}ray status"
  source: [ray 2.54.0 ray/_private/state.py, vllm 0.10.2 vllm/executor/ray_utils.py]
  examples: "Failed to connect to GCS within 60 seconds. GCS may have been killed."
- id: ray-cluster-too-small
  reason: RendezvousFailed
  weight: 62
  text: [is less than total desired GPUs, cannot be satisfied in this ray cluster, Insufficient cluster resources to launch]
  capture: 'available GPUs (?P<found>\d+).* desired GPUs (?P<wanted>\d+)'
  says: found too few GPUs in its Ray cluster<< ({found} of {wanted})>>
  causes: [rendezvous-config, gpu-not-exposed]
  next: *ray-status
  source: [verl 0.7.0 verl/single_controller/ray/base.py, ray 2.54.0 ray/train/v2/_internal/execution/worker_group/worker_group.py]
  examples: "ValueError: Total available GPUs 8.0 is less than total desired GPUs 16"
- id: ray-waits-for-head
  role: warning  # it tries again
  reason: RendezvousFailed
  weight: 32
  traits: last-words
  text: [Failed to connect to GCS at address, Unable to connect to GCS]
  capture: '(?:address|at) (?P<peer>[\w.-]+:\d+)'
  says: tried to reach Ray's head<< at {peer}>>
  next: *ray-status
  source: ray 2.54.0 ray/_private/utils.py, _raylet.so
  examples: "Failed to connect to GCS at address ray-head:6379 within 5 seconds."
- id: ray-workers-do-not-start
  role: warning  # the raylet starts others
  reason: RendezvousFailed
  weight: 32
  traits: last-words
  text: have not registered within the timeout
  says: started Ray workers that died or hung before they registered
  causes: [library-version, resource-limit, storage-or-network]
  next: "Read raylet.err in /tmp/ray/session_latest/logs on that node: a worker's import failed, or took too long"
  source: ray 2.54.0 raylet
  examples: "(raylet) worker_pool.cc:586: Some workers of the worker process(77) have not registered within the timeout."
- id: ray-waits-for-resources
  role: warning
  reason: RendezvousFailed
  weight: 32
  traits: last-words
  text: [No available node types can fulfill, Waiting for creating a placement group, resource request cannot be scheduled right now]
  says: waited for resources that its Ray cluster lacks<< ({detail})>>
  causes: [rendezvous-config, gpu-not-exposed]
  next: *ray-status
  source: [ray 2.54.0 ray/autoscaler/v2/event_logger.py, vllm 0.10.2 vllm/executor/ray_utils.py]
  examples: "(autoscaler +30s) Error: No available node types can fulfill resource request {'GPU': 8.0}."
