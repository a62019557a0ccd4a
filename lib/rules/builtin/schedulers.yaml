# Slurm, PBS and LSF.
rules:
- id: slurm-out-of-memory
  reason: HostOutOfMemory
  blame: alone
  fatal: true
  traits: final
  text: [" oom-kill event", " oom_kill event", ": Out Of Memory", Exceeded job memory limit, Exceeded step memory limit]
  fields: &slurm {scheduler: slurm}
  says: was killed by Slurm for exceeding its memory
  confirms: host-memory
  source: slurm 284c3b9 src/plugins/task/cgroup/task_cgroup_memory.c
  examples: "slurmstepd: error: Detected 1 oom_kill event in StepId=42.0. Some of the step tasks have been OOM Killed."
- id: slurm-stopped
  reason: ProcessKilled
  weight: 66
  blame: none
  fatal: true
  traits: [stop, final]
  text: [DUE TO TIME LIMIT, DUE TO PREEMPTION, DUE TO JOB REQUEUE]
  capture: 'DUE TO (?P<why>[A-Z ]+[A-Z])'
  fields: *slurm
  subject: The job
  says: was cancelled by Slurm<< ({why})>>
  confirms: stopped-from-outside
  source: slurm 284c3b9 src/slurmd/slurmstepd/req.c
  examples: "slurmstepd: error: *** JOB 42 ON n1 CANCELLED AT 2025-01-01T10:00:00 DUE TO TIME LIMIT ***"
- id: slurm-node-failure
  reason: ProcessKilled
  owner: node
  weight: 66
  blame: none
  fatal: true
  traits: final
  text: [DUE TO NODE FAILURE, "error: Node failure on"]
  capture: 'Node failure on (?P<node>\S+)'
  fields: *slurm
  subject: The job
  says: lost a node<< ({node})>>
  confirms: node-failure
  source: slurm 284c3b9 src/srun/allocate.c
  examples: "srun: error: Node failure on n2"
- id: slurm-cancelled
  role: follow-on
  reason: ProcessKilled
  weight: 12
  fatal: true
  traits: [stop, final]
  text: [" CANCELLED AT ", "Force Terminated", "Job step aborted"]
  fields: *slurm
  subject: The job
  says: was cancelled
  causes: [stopped-from-outside]
  source: slurm 284c3b9 src/slurmd/slurmstepd/req.c
  examples: "slurmstepd: error: *** STEP 42.0 ON n1 CANCELLED AT 2025-01-01T10:00:00 ***"
- id: slurm-cannot-launch
  reason: ApplicationError
  owner: config
  weight: 40
  blame: none
  fatal: true
  traits: final
  text: ["error: execve(): ", "error: Unable to create step", "error: Unable to allocate resources", "error: Application launch failed",
         "error: pyxis: couldn't start container", "error: pyxis: failed to import", "error: spank: required plugin",
         "error: Batch job submission failed", "error: Task launch for ", "error: Unable to confirm allocation"]
  capture: 'error: (?P<detail>.*)'
  fields: *slurm
  subject: The job
  says: was not started by Slurm<< ({detail})>>
  causes: [job-settings]
  source: slurm 284c3b9 src/srun/launch.c, src/slurmd/slurmstepd/task.c, src/sbatch/sbatch.c, src/api/step_launch.c
  examples: "srun: error: Unable to create step for job 42: More processors requested than permitted"
# A task may be a launcher of many ranks, so its number names no culprit.
- id: slurm-task-bus-error
  reason: ProcessCrashed
  weight: 54
  blame: none
  fatal: true
  traits: final
  text: ": Bus error"
  regex: &task 'error: (?P<where>\S+): (?P<tasks>tasks? [\d,.-]+): (?P<signal>[A-Z][a-z]+(?: [a-z]+)*)'
  fields: *slurm
  subject: Slurm
  says: &task-died reported the end of {tasks} on {where} ({signal})
  causes: [shm-too-small, storage-or-network, program-bug]
  source: slurm 284c3b9 src/srun/launch.c
  examples: "srun: error: n1: task 3: Bus error (core dumped)"
- id: slurm-task-crashed
  reason: ProcessCrashed
  weight: 54
  blame: none
  fatal: true
  traits: final
  text: [": Segmentation fault", ": Illegal instruction", ": Floating point exception"]
  regex: *task
  fields: *slurm
  subject: Slurm
  says: *task-died
  source: slurm 284c3b9 src/srun/launch.c
  examples: "srun: error: n1: task 3: Segmentation fault"
- id: slurm-task-killed
  reason: ProcessKilled
  weight: 54
  blame: none
  fatal: true
  traits: final
  text: ": Killed\n"
  regex: *task
  fields: *slurm
  subject: Slurm
  says: *task-died
  source: slurm 284c3b9 src/srun/launch.c
  examples: "srun: error: n[1-2]: tasks 0,4-7: Killed\n"
- id: slurm-task-aborted
  role: follow-on  # a watchdog aborts the ranks that waited
  reason: ProcessCrashed
  weight: 15
  blame: none
  fatal: true
  traits: final
  text: ": Aborted"
  regex: *task
  fields: *slurm
  subject: Slurm
  says: *task-died
  source: slurm 284c3b9 src/srun/launch.c
  examples: "srun: error: n1: tasks 0-3: Aborted (core dumped)"
- id: slurm-task-stopped
  role: follow-on
  reason: ProcessKilled
  weight: 10
  blame: none
  fatal: true
  traits: final
  text: [": Terminated\n", ": Hangup\n", ": Interrupt\n", ": User defined signal"]
  regex: *task
  fields: *slurm
  subject: Slurm
  says: *task-died
  causes: [stopped-from-outside]
  source: slurm 284c3b9 src/srun/launch.c
  examples: "srun: error: n1: task 3: Terminated\n"
- id: slurm-pmix-timeout
  reason: RendezvousFailed
  weight: 31
  text: ": collective timeout seq="
  fields: *slurm
  subject: Slurm
  says: gave up waiting for the job's other tasks in PMIx
  causes: [peer-died, firewall-or-routing, slow-rank, rendezvous-config]
  source: slurm 284c3b9 src/plugins/mpi/pmix/pmixp_coll_ring.c
  examples: "slurmstepd: error:  mpi/pmix_v4: pmixp_coll_ring_reset_if_to: n1 [0]: pmixp_coll_ring.c:736: 0x7f00: collective timeout seq=0"
- id: slurm-task-failed
  role: follow-on
  reason: ApplicationError
  weight: 13
  fatal: true
  traits: final
  text: ": Exited with exit code "
  capture: 'exit code (?P<exit_code>\d+)'
  fields: *slurm
  subject: The job
  says: exited with {exit_code|an error}
  source: slurm 284c3b9 src/srun/launch.c
  examples: "srun: error: n1: task 0: Exited with exit code 1"
- id: slurm-step-waits
  role: warning
  reason: RendezvousFailed
  weight: 32
  traits: last-words
  text: ["step creation temporarily disabled", "step creation still disabled"]
  fields: *slurm
  subject: The job
  says: waited for Slurm to start a step
  causes: [job-settings]
  next: "Another step holds the job's CPUs, memory or GPUs. Do not nest srun, or give it --overlap"
  source: slurm 284c3b9 src/srun/launch.c
  examples: "srun: Job 42 step creation temporarily disabled, retrying (Requested nodes are busy)"

- id: pbs-out-of-memory
  reason: HostOutOfMemory
  blame: none
  fatal: true
  traits: final
  text: ["PBS: job killed: mem ", "PBS: job killed: vmem ", Cgroup memory limit exceeded, Cgroup memsw limit exceeded, has exceeded memory allocation on node]
  fields: &pbs {scheduler: pbs}
  subject: The job
  says: was killed by PBS for exceeding its memory
  confirms: host-memory
  source: openpbs 23.06 src/resmom/mom_main.c, src/hooks/cgroups/pbs_cgroups.PY
  examples: "=>> PBS: job killed: mem 9000000kb exceeded limit 8388608kb"
- id: pbs-stopped
  reason: ProcessKilled
  weight: 66
  blame: none
  fatal: true
  traits: [stop, final]
  text: "PBS: job killed: "
  capture: 'job killed: (?P<detail>.*)'
  fields: *pbs
  subject: The job
  says: was killed by PBS<< ({detail})>>
  confirms: stopped-from-outside
  source: openpbs 23.06 src/resmom/mom_main.c
  examples: "=>> PBS: job killed: walltime 3630 exceeded limit 3600"
- id: lsf-out-of-memory
  reason: HostOutOfMemory
  blame: none
  fatal: true
  traits: final
  text: "TERM_MEMLIMIT: "
  fields: &lsf {scheduler: lsf}
  subject: The job
  says: was killed by LSF for exceeding its memory
  confirms: host-memory
  examples: "TERM_MEMLIMIT: job killed after reaching LSF memory usage limit."
- id: lsf-stopped
  reason: ProcessKilled
  weight: 66
  blame: none
  fatal: true
  traits: [stop, final]
  text: ["TERM_RUNLIMIT: ", "TERM_OWNER: ", "TERM_ADMIN: ", "TERM_PREEMPT: ", "TERM_CPULIMIT: "]
  capture: '(?P<why>TERM_\w+)'
  fields: *lsf
  subject: The job
  says: was killed by LSF<< ({why})>>
  confirms: stopped-from-outside
  examples: "TERM_RUNLIMIT: job killed after reaching LSF run time limit."
- id: batch-job-failed
  role: follow-on
  reason: ApplicationError
  weight: 9
  fatal: true
  traits: final
  text: ["Exited with exit code ", "Exit Status: "]
  regex: '^\s*(?:Exited with exit code|Exit Status:) +(?P<exit_code>-?[1-9]\d*)'
  subject: The job
  says: exited with {exit_code}
  examples: "Exited with exit code 2."
- id: batch-job-succeeded
  # A script's status is that of its last command, so this outweighs no traceback and nothing fatal.
  role: context
  fact: done
  text: ["Successfully completed.", "Exit Status: "]
  regex: '^\s*(?:Successfully completed\.|Exit Status: +0)\s*$'
  examples: "Successfully completed."
