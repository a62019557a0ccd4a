# Alarming words that healthy jobs print. These only keep a line from the rules in fallback.yaml.
rules:
- id: nccl-advice
  role: harmless
  text: [Failed to open libibverbs, Failed to open libmlx5, NUMA auto balancing enabled, HSA_FORCE_FINE_GRAIN_PCIE, Cannot get incoming CPU,
         Maximum retry reached for, client reregistration, GID table change, ": port active", "Got non-fatal async event", "Service thread] Accept failed",
         is greater than the maximum allowed, Could not enable P2P between dev, "NET/Plugin", "NET/OFI Failed to open libgdrapi", Failed to initialize GDRCopy,
         is not used by the plugin, "RAS failed to establish"]
  source:
  - nccl 5067397 src/misc/mlx5dvsymbols.cc
  - nccl 5067397 src/transport/net_ib/common.cc
  - nccl 5067397 src/proxy.cc
  - nccl 5067397 src/transport/net_socket.cc
  - nccl 5067397 src/transport/p2p.cc
  - nccl 5067397 src/ras/client_support.cc
  - rccl 0cbce2a src/init.cc
  - aws-ofi-nccl 2daf7d3 src/rdma/gin/nccl_ofi_gin_api.cpp
  examples:
  - "n1:7:7 [0] misc/ibvwrap.cc:63 NCCL WARN Failed to open libibverbs.so[.1]"
  - "n1:7:9 [0] transport/net_ib.cc:100 NCCL WARN NET/IB : Got async event : client reregistration"
- id: ucx-advice
  role: harmless
  text: [unused env variable, unused environment variable, was not returned to mpool, was not matched, UCP version is incompatible, "UCP API version is incompatible"]
  source:
  - ucx 9466d10 src/ucs/config/parser.c
  - ucx 9466d10 src/ucs/datastruct/mpool.c
  - ucx 9466d10 src/ucp/tag/tag_match.c
  - ucx 9466d10 src/ucp/core/ucp_context.c
  examples: "[1700000000.000001] [n1:7    :0]  parser.c:1900 UCX  WARN  unused env variable: UCX_HOME"
- id: mpi-advice
  role: harmless
  text: [error initializing an OpenFabrics device, more processes have sent help message, "Read -1, expected", No OpenFabrics connection schemes,
         unable to find any relevant network interfaces]
  source:
  - ompi 8efebee opal/mca/btl/base/help-mpi-btl-base.txt
  - ompi 439b23d opal/mca/btl/openib/help-mpi-btl-openib.txt
  - ompi 439b23d opal/mca/btl/openib/connect/help-mpi-btl-openib-cpc-base.txt
  examples: "[n1:00007] Read -1, expected 65536, errno = 1"
- id: pytorch-advice
  role: harmless
  text: [has NOT been destroyed, was not called before program exit, socket cannot be initialized, "The client socket has failed to connect to [",
         hostname of the client socket cannot be retrieved, "The server socket has failed to ", to perform barrier as devices used, An unbatched P2P op,
         Guessing device ID, "waitForInput: "]
  source: pytorch 0542569 torch/csrc/distributed/c10d/socket.cpp
  examples: "[W socket.cpp:464] [c10d] The server socket cannot be initialized on [::]:29500 (errno: 97 - Address family not supported by protocol)."
- id: ray-advice
  role: harmless
  text: [metrics exporter agent, Export metrics to agent failed, retries to initialize the metrics agent]
  examples: "[2025-01-01 10:00:00,000 E 7 7] (raylet) main.cc:100: Failed to establish connection to the metrics exporter agent."
- id: xla-advice
  role: harmless
  text: ["hlo_lexer.cc:", "slow_operation_alarm.cc:", "cuda_timer.cc:", "gpu_timer.cc:", "buffer_comparator.cc:"]
  unless: 'Check failed|^F\d{4} |: F '
  examples: "E0101 10:00:00.000000 7 hlo_lexer.cc:100] Failed to parse int literal: 123456789012345678901234"
- id: framework-advice
  role: harmless
  text: ["OVERFLOW! Rank", "Unable to register cu", Could not load dynamic library, "TF-TRT Warning", "'MessageFactory' object has no attribute"]
  source: DeepSpeed edaa722 deepspeed/runtime/fp16/loss_scaler.py
  examples: "[deepspeed] OVERFLOW! Rank 0 Skipping step. Attempted loss scale: 65536, reducing to 32768"
