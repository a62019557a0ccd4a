# Lines that say who is who and how far the job got.
rules:
- id: python-frame
  role: context
  fact: frame
  text: ['File "', Traceback (most recent call last)]
  capture: 'File "(?P<file>[^"]+)", line (?P<line>\d+)(?:,? in (?P<function>\S+))?'
  examples: '  File "/app/train.py", line 40, in main'
- id: python-ignored
  role: context
  fact: ignored
  text: ["Exception ignored ", Error in atexit, "--- Logging error ---", "Error in sys.excepthook"]
  examples: "Exception ignored in: <function Loader.__del__ at 0x7f0000000000>"
- id: python-chained
  role: context
  fact: chained
  text: [During handling of the above exception, was the direct cause of the following exception]
  examples: "During handling of the above exception, another exception occurred:"
- id: collective-frame
  role: context
  fact: waiting-code
  text: [" from /"]
  regex: '#\d+ (?P<function>\S+) from (?P<file>\S+\.py):(?P<line>\d+)'
  examples: "#2 train_step from /app/train.py:40"
- id: nccl-banner
  role: context
  fact: start
  text: ["NCCL version ", "RCCL version ", will restart worker group]
  regex: '^(?:\S+:)?[NR]CCL version|INFO [NR]CCL version|will restart worker group'
  examples: "NCCL version 2.21.5+cuda12.4"
- id: nccl-communicator
  role: context
  fact: communicator
  text: ["- Init COMPLETE", "- Init START"]
  capture: 'nranks (?P<size>\d+)'
  examples: "n1:7:7 [0] NCCL INFO comm 0x5600 rank 1 nranks 16 cudaDev 1 busId 3b000 - Init COMPLETE"
- id: nccl-interface
  role: context
  fact: interface
  text: ["Using interface ", "Bootstrap : Using ", "Bootstrap: Using "]
  regex: 'Using (?:interface |\[0\])?(?P<interface>[\w.-]{1,32}):(?P<address>[\da-f.:]{3,45})(?:%[\w.-]+)?<'
  examples: "n1:7:7 [0] NCCL INFO Bootstrap : Using eth0:10.0.0.1<0>"
- id: nccl-network
  role: context
  fact: transport
  text: ["Using network "]
  regex: 'INFO Using network (?P<transport>IB|Socket)'
  examples: "n1:7:7 [0] NCCL INFO Using network IB"
- id: nccl-network-efa
  role: context
  fact: transport
  text: ["Selected Provider is efa", "Selected provider is efa", "Using network AWS Libfabric", "Using network Libfabric"]
  fields: {transport: EFA}
  examples: "n1:7:7 [0] NCCL INFO NET/OFI Selected Provider is efa"
- id: nccl-network-other
  role: context
  fact: transport
  text: ["INFO Using network "]
  fields: {transport: other}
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
         Application startup complete, "Final:    ", Hello world from, "Hello, world, I am"]
  examples: "# Avg bus bandwidth    : 180.5"
- id: peer-islands
  role: warning
  text: [IPC not possible between, P2P is disabled between connected GPUs]
  says: found GPUs with no direct path between them, which is normal across CPU sockets
  causes: [no-p2p-path]
  examples: "CUDA IPC not possible between GPU1 and GPU6"
