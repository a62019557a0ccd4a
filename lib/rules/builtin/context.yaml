# Lines that say who is who and how far the job got.
rules:
- id: python-finalizer
  role: context
  fact: ignored
  text: ["in _run_finalizers\n", "in __del__\n", "in _exitfunc\n"]
  examples: "  File \"/usr/lib/python3.12/multiprocessing/util.py\", line 300, in _run_finalizers\n"
- id: stack-dump
  role: context
  fact: stack
  text: ["hread 0x", '): "MainThread"']
  regex: 'hread 0x\w+ .*\(most recent call first\)|Thread \w+ \([\w+]+\): "MainThread"'
  source: cpython 0119b6a Python/traceback.c
  examples: ["Current thread 0x00007f0000000000 (most recent call first):", 'Thread 77 (idle): "MainThread"']
- id: py-spy-frame
  role: context
  fact: frame
  follows: stack
  regex: '(?P<function>\S+) \((?P<file>\S+\.py):(?P<line>\d+)\)$'
- id: python-frame
  role: context
  fact: frame
  text: 'File "'
  capture: 'File "(?P<file>[^"]+)", line (?P<line>\d+)(?:,? in (?P<function>\S+))?'
  source: cpython 0119b6a Python/traceback.c
  examples: '  File "/app/train.py", line 40, in main'
- id: python-traceback
  role: context
  fact: traceback
  text: Traceback (most recent call last)
  examples: "Traceback (most recent call last):"
- id: python-ignored
  role: context
  fact: ignored
  text: ["Exception ignored ", Error in atexit, "--- Logging error ---", "Error in sys.excepthook"]
  examples: "Exception ignored in: <function Loader.__del__ at 0x7f0000000000>"
- id: python-chained
  role: context
  fact: chained
  text: [During handling of the above exception, was the direct cause of the following exception]
  source: cpython 0089761 Lib/traceback.py
  examples: "During handling of the above exception, another exception occurred:"
- id: collective-frame
  role: context
  fact: waiting-code
  text: [" from /"]
  regex: '#\d+ (?P<function>\S+) from (?P<file>\S+\.py):(?P<line>\d+)'
  source: pytorch 009798f torch/csrc/distributed/c10d/TraceUtils.h
  examples: "#2 train_step from /app/train.py:40"
- id: nccl-banner
  role: context
  fact: start
  text: ["NCCL version ", "RCCL version ", will restart worker group]
  regex: '^(?:\S+:)?[NR]CCL version|INFO [NR]CCL version|will restart worker group'
  source: nccl 5067397 src/debug.cc
  examples: "NCCL version 2.21.5+cuda12.4"
- id: torchrun-launch
  role: context
  fact: launch
  text: Setting OMP_NUM_THREADS environment variable for each process
  source: pytorch 0100345 torch/distributed/run.py
  examples: "Setting OMP_NUM_THREADS environment variable for each process to be 1 in default"
- id: nccl-communicator
  role: context
  fact: communicator
  text: ["- Init COMPLETE", "- Init START"]
  capture: 'nranks (?P<size>\d+)'
  source: nccl 5067397 src/init.cc
  examples: "n1:7:7 [0] NCCL INFO comm 0x5600 rank 1 nranks 16 cudaDev 1 busId 3b000 - Init COMPLETE"
- id: nccl-interface
  role: context
  fact: interface
  text: ["Using interface ", "Bootstrap : Using ", "Bootstrap: Using "]
  regex: 'Using (?:interface |\[0\])?(?P<interface>[\w.-]{1,32}):(?P<address>[\da-f.:]{3,45})(?:%[\w.-]+)?<'
  source: nccl 5067397 src/bootstrap.cc
  examples: "n1:7:7 [0] NCCL INFO Bootstrap : Using eth0:10.0.0.1<0>"
- id: nccl-network
  role: context
  fact: transport
  text: ["Using network "]
  regex: 'INFO Using network (?P<transport>IB|Socket)'
  source: nccl 5067397 src/init.cc
  examples: "n1:7:7 [0] NCCL INFO Using network IB"
- id: nccl-network-slingshot
  role: context
  fact: setting
  text: ["Selected Provider is cxi", "Selected provider is cxi"]
  fields: {fabric: Slingshot}
  source: aws-ofi-nccl 2daf7d3 src/nccl_ofi_net.cpp
  examples: "n1:7:7 [0] NCCL INFO NET/OFI Selected Provider is cxi (found 4 nics)"
- id: nccl-network-efa
  role: context
  fact: transport
  text: ["Selected Provider is efa", "Selected provider is efa"]
  fields: {transport: EFA}
  source: aws-ofi-nccl 2daf7d3 src/nccl_ofi_net.cpp
  examples: "n1:7:7 [0] NCCL INFO NET/OFI Selected Provider is efa"
- id: nccl-network-other
  role: context
  fact: transport
  text: ["INFO Using network "]
  fields: {transport: other}
  source: nccl 5067397 src/init.cc
  examples: "n1:7:7 [0] NCCL INFO Using network FasTrak"
- id: preflight-report
  role: context
  fact: preflight
  text: '"checks":'
  examples: '{"blocked":false,"checks":[],"schema":1}'
- id: finished
  role: context
  fact: success
  text: ["# Avg bus bandwidth", Training completed, Training complete, Training finished, "'train_runtime'", "[after training is done]", "`Trainer.fit` stopped",
         "Final:    ", Hello world from, "Hello, world, I am", "Final validation metrics: ", "[exiting program at iteration"]
  source: nccl-tests a0b82b2 src/util.cu
  examples: "# Avg bus bandwidth    : 180.5"
- id: mlperf-finished
  role: context
  fact: success
  text: '"key": "run_stop"'
  examples: ':::MLLOG {"event_type": "INTERVAL_END", "key": "run_stop", "metadata": {"status": "success"}}'
# It has no text. It says that a file has ended, and where its last steps are if several hosts or tasks wrote to it.
- {id: end-of-file, role: context, fact: end}
- id: peer-islands
  role: warning
  text: [IPC not possible between, P2P is disabled between connected GPUs]
  says: found GPUs with no direct path between them, which is normal across CPU sockets
  causes: [no-p2p-path]
  source: nccl 5067397 src/graph/paths.cc
  examples: "CUDA IPC not possible between GPU1 and GPU6"
