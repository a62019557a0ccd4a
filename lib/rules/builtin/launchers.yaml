# How processes and pods ended, as torchrun, DeepSpeed and Kubernetes tell it.
# A launcher knows only its own node, so its "root cause" is never taken for the job's.
rules:
- id: worker-killed
  reason: ProcessKilled
  fact: worker-exit
  fatal: true
  text: ["failed (exitcode: -9)", "exitcode  : -9 ", terminated with signal SIGKILL]
  capture: &exit
  - 'exitcode: (?P<exit_code>-?\d+)\) local_rank: (?P<local_rank>\d+) \(pid: (?P<pid>\d+)'
  - 'exitcode  : (?P<exit_code>-?\d+) \(pid: (?P<pid>\d+)'
  - '[Pp]rocess (?P<local_rank>\d+) terminated with'
  says: was killed by SIGKILL
  source:
  - pytorch 0068f5a torch/distributed/elastic/multiprocessing/api.py
  - pytorch 017943b torch/distributed/elastic/multiprocessing/errors/__init__.py
  - pytorch 04dd8db torch/multiprocessing/spawn.py
  examples:
  - "E0101 10:00:00.000000 1 api.py:869] failed (exitcode: -9) local_rank: 2 (pid: 77) of binary: /usr/bin/python"
  - "  exitcode  : -9 (pid: 77)"
- id: worker-bus-error
  reason: ProcessCrashed
  fact: worker-exit
  fatal: true
  text: ["failed (exitcode: -7)", "exitcode  : -7 ", terminated with signal SIGBUS]
  capture: *exit
  says: died of SIGBUS
  causes: [shm-too-small, storage-or-network, program-bug]
  source:
  - pytorch 0068f5a torch/distributed/elastic/multiprocessing/api.py
  - pytorch 017943b torch/distributed/elastic/multiprocessing/errors/__init__.py
  - pytorch 04dd8db torch/multiprocessing/spawn.py
  examples: "  exitcode  : -7 (pid: 77)"
- id: worker-crashed
  reason: ProcessCrashed
  fact: worker-exit
  fatal: true
  text: ["failed (exitcode: -11)", "exitcode  : -11 ", "failed (exitcode: -4)", "exitcode  : -4 ", "failed (exitcode: -8)", "exitcode  : -8 ",
         terminated with signal SIGSEGV, terminated with signal SIGILL, terminated with signal SIGFPE]
  capture: *exit
  says: crashed<< with exit code {exit_code}>>
  source:
  - pytorch 0068f5a torch/distributed/elastic/multiprocessing/api.py
  - pytorch 017943b torch/distributed/elastic/multiprocessing/errors/__init__.py
  - pytorch 04dd8db torch/multiprocessing/spawn.py
  examples: "torch.multiprocessing.spawn.ProcessExitedException: process 1 terminated with signal SIGSEGV"
- id: worker-aborted
  role: follow-on  # a watchdog aborts the ranks that waited
  reason: ProcessCrashed
  weight: 16
  fact: worker-exit
  fatal: true
  text: ["failed (exitcode: -6)", "exitcode  : -6 ", terminated with signal SIGABRT]
  capture: *exit
  says: aborted
  source:
  - pytorch 0068f5a torch/distributed/elastic/multiprocessing/api.py
  - pytorch 017943b torch/distributed/elastic/multiprocessing/errors/__init__.py
  - pytorch 04dd8db torch/multiprocessing/spawn.py
  examples: "  exitcode  : -6 (pid: 77)"
- id: worker-terminated
  role: follow-on
  reason: ProcessKilled
  weight: 10
  fact: worker-exit
  fatal: true
  text: ["failed (exitcode: -15)", "exitcode  : -15 ", terminated with signal SIGTERM]
  capture: *exit
  says: was stopped by SIGTERM
  causes: [stopped-from-outside]
  source:
  - pytorch 0068f5a torch/distributed/elastic/multiprocessing/api.py
  - pytorch 017943b torch/distributed/elastic/multiprocessing/errors/__init__.py
  - pytorch 04dd8db torch/multiprocessing/spawn.py
  examples: "  exitcode  : -15 (pid: 77)"
- id: worker-failed
  role: follow-on
  reason: ApplicationError
  weight: 15
  fact: worker-exit
  fatal: true
  text: ["failed (exitcode: ", "  exitcode  : ", terminated with exit code]
  regex: 'exitcode|process \d+ terminated'
  capture: *exit
  says: exited with {exit_code|an error}
  next: &own-error "The worker's own error is not in this output. Add its standard error and the other nodes' output to what whichrank reads<<. What led up to it: {context}>>"
  source:
  - pytorch 0068f5a torch/distributed/elastic/multiprocessing/api.py
  - pytorch 017943b torch/distributed/elastic/multiprocessing/errors/__init__.py
  - pytorch 04dd8db torch/multiprocessing/spawn.py
  examples: "ERROR:torch.distributed.elastic.multiprocessing.api:failed (exitcode: 1) local_rank: 0 (pid: 77) of binary: /usr/bin/python"
- id: worker-row
  role: context
  fact: worker-row
  text: "  rank      : "
  regex: 'rank      : (?P<rank>\d+) \(local_rank: (?P<local_rank>\d+)\)'
  source: pytorch 017943b torch/distributed/elastic/multiprocessing/errors/__init__.py
  examples: "  rank      : 10 (local_rank: 2)"
- id: launcher-summary
  role: context
  fact: launcher-summary
  text: Root Cause (first observed failure)
  source: pytorch 017943b torch/distributed/elastic/multiprocessing/errors/__init__.py
  examples: "Root Cause (first observed failure):"
- id: worker-stopped
  role: context
  fact: worker-stopped
  text: [" closing signal SIG", Unable to shutdown process, "Terminating process "]
  regex: 'process (?P<pid>\d+) (?:closing|via)'
  source:
  - pytorch 0068f5a torch/distributed/elastic/multiprocessing/api.py
  - pytorch 04dd8db torch/multiprocessing/spawn.py
  examples: "W0101 10:00:00.000000 1 api.py:897] Sending process 78 closing signal SIGTERM"
- id: launcher-signalled
  # Lighter than a timeout: without clocks, a signal is more often the clean-up than the cause.
  reason: ProcessKilled
  weight: 29
  blame: alone
  traits: [signal, stop, final]
  fatal: true
  text: [" death signal, shutting down workers", " got signal: "]
  regex: ['SignalException: Process \d+ got signal: (?P<signal>\d+)', 'Received (?P<signal>\S+) death signal']
  says: was stopped from outside<<, by signal {signal}>>
  confirms: stopped-from-outside
  source: pytorch 05f814f torch/distributed/elastic/agent/server/api.py
  examples: "W0101 10:00:00.000000 1 api.py:704] Received Signals.SIGTERM death signal, shutting down workers"
- id: interrupted
  reason: ProcessKilled
  weight: 23
  blame: none
  traits: stop
  text: ["KeyboardInterrupt\n"]
  says: was interrupted
  causes: [stopped-from-outside, slow-rank]
  examples: "KeyboardInterrupt\n"

# DeepSpeed prints the last command that it started, whose --local_rank is not the one that failed.
- id: subprocess-killed
  reason: ProcessKilled
  weight: 54
  blame: none
  fatal: true
  traits: final
  text: ["exits with return code = -9", "died with <Signals.SIGKILL", returned non-zero exit status 137, "terminated with code -9", "exited with code 137"]
  subject: The launcher
  says: reported a worker killed by SIGKILL
  source: [DeepSpeed edaa722 deepspeed/launcher/launch.py, cpython 001699d Lib/subprocess.py]
  examples: "[ERROR] [launch.py:325:sigkill_handler] ['python', 'train.py', '--local_rank=7'] exits with return code = -9"
- id: subprocess-bus-error
  reason: ProcessCrashed
  weight: 54
  blame: none
  fatal: true
  traits: final
  text: ["exits with return code = -7", "died with <Signals.SIGBUS"]
  subject: The launcher
  says: reported that a worker died of SIGBUS
  causes: [shm-too-small, storage-or-network, program-bug]
  source: [DeepSpeed edaa722 deepspeed/launcher/launch.py, cpython 001699d Lib/subprocess.py]
  examples: "[ERROR] [launch.py:325:sigkill_handler] ['python', 'train.py'] exits with return code = -7"
- id: subprocess-crashed
  reason: ProcessCrashed
  weight: 54
  blame: none
  fatal: true
  traits: final
  text: ["exits with return code = -11", "exits with return code = -4", "died with <Signals.SIGSEGV", "terminated with code -11", returned non-zero exit status 139]
  subject: The launcher
  says: reported that a worker crashed
  source: [DeepSpeed edaa722 deepspeed/launcher/launch.py, cpython 001699d Lib/subprocess.py]
  examples: "subprocess.CalledProcessError: Command '['python', 'train.py']' died with <Signals.SIGSEGV: 11>."
- id: subprocess-aborted
  role: follow-on
  reason: ProcessCrashed
  weight: 15
  fatal: true
  traits: final
  text: ["exits with return code = -6", "died with <Signals.SIGABRT"]
  subject: The launcher
  says: reported that a worker aborted
  source: [DeepSpeed edaa722 deepspeed/launcher/launch.py, cpython 001699d Lib/subprocess.py]
  examples: "[ERROR] [launch.py:325:sigkill_handler] ['python', 'train.py'] exits with return code = -6"
- id: subprocess-failed
  role: follow-on
  reason: ApplicationError
  weight: 13
  fatal: true
  traits: final
  text: ["exits with return code = ", ChildFailedError, ProcessRaisedException, "ssh exited with exit code"]
  unless: 'return code = 0|  raise '
  capture: 'return code = (?P<exit_code>-?\d+)'
  subject: The launcher
  says: reported that a worker failed
  next: *own-error
  source: DeepSpeed edaa722 deepspeed/launcher/launch.py
  examples: "[ERROR] [launch.py:325:sigkill_handler] ['python', 'train.py', '--local_rank=7'] exits with return code = 1"
- id: worker-succeeded
  role: context
  fact: done
  text: [" exits successfully.", worker group successfully finished]
  source: DeepSpeed 0.19.5 deepspeed/launcher/launch.py
  examples: "[INFO] [launch.py:367:main] Process 77 exits successfully."
- id: command-failed
  role: follow-on
  reason: ApplicationError
  weight: 13
  fact: exception
  text: [CalledProcessError]
  says: ran a command that failed
  source: cpython 001699d Lib/subprocess.py
  examples: "subprocess.CalledProcessError: Command '['torchrun', 'train.py']' returned non-zero exit status 1."

# These have no text: they stand for a pod's state in the cluster.
- {id: pod-oom-killed, reason: HostOutOfMemory, fatal: true, says: was killed for exceeding its memory limit, confirms: host-memory, traits: one-process}
- {id: pod-evicted, reason: ProcessKilled, weight: 68, fatal: true, says: was evicted, confirms: stopped-from-outside}
- {id: pod-preempted, reason: ProcessKilled, weight: 68, fatal: true, says: was pre-empted, confirms: stopped-from-outside}
- {id: pod-node-lost, reason: ProcessKilled, owner: node, weight: 69, fatal: true, says: "was lost with its node<< ({detail})>>", confirms: node-failure}
- {id: pod-deleted, reason: ProcessKilled, weight: 53, fatal: true, says: was deleted, confirms: stopped-from-outside, traits: [removal, needs-failure]}
- {id: pod-terminated, reason: ProcessKilled, weight: 53, fatal: true, says: was stopped by SIGTERM, confirms: stopped-from-outside, traits: [removal, stop]}
- {id: pod-killed, reason: ProcessKilled, weight: 54, fatal: true, says: was killed by SIGKILL}
- {id: pod-crashed, reason: ProcessCrashed, weight: 54, fatal: true, says: "crashed with exit code {exit_code}"}
- {id: pod-unschedulable, reason: RendezvousFailed, weight: 58, blame: self, says: was never scheduled, confirms: not-scheduled, traits: needs-failure}
- id: pod-failed
  reason: Unrecognized
  weight: 11
  blame: alone
  fatal: true
  says: exited with {exit_code|an error} and printed no known error
  next: "Look up what this exit code means in its program, which may write its errors to a file of its own. Read the end of its output<<: {context}>>"
- id: pod-failed-unread
  reason: Unrecognized
  weight: 11
  blame: alone
  fatal: true
  says: exited with {exit_code|an error}; its output was not read
  next: "Read its output<<: {logs}>>"
- {id: pod-never-ran, reason: ContainerCannotStart, fatal: true, confirms: container-spec}
- id: pod-hook-failed
  reason: ContainerCannotStart
  owner: unknown
  fatal: true
  says: "could not be given its devices by the runtime ({detail})"
  next: Check the node's GPU driver, and that it is new enough for the image. Another node may run the pod.
- {id: pod-rejected, reason: ContainerCannotStart, owner: unknown, fatal: true, says: "was rejected by its kubelet ({detail})", causes: [kubelet-rejected]}
- {id: pod-device-refused, reason: ContainerCannotStart, owner: node, fatal: true, says: "was rejected by its kubelet ({detail})", causes: [kubelet-rejected]}
- {id: pod-ended-by-kubelet, reason: ProcessKilled, weight: 12, fatal: true, says: "was ended by its kubelet ({detail})", causes: [stopped-from-outside], traits: stop}
