# Megatron, torchtitan, DeepSpeed and Lightning. Horovod is in mpi.yaml, and the launchers in launchers.yaml.
rules:
- id: loss-scale-exhausted
  reason: ApplicationError
  weight: 61
  blame: none  # every rank sees the same overflow
  traits: not-finite
  text: [loss scale already at minimum, Minimum loss scale reached]
  says: overflowed at the smallest loss scale
  next: "Train in bf16, or lower the learning rate and check the data for NaN"
  source: DeepSpeed edaa722 deepspeed/runtime/fp16/loss_scaler.py
  examples: "Exception: Current loss scale already at minimum - cannot decrease scale anymore. Exiting run."
- id: megatron-not-finite
  # Megatron checks each rank's own values before it reduces them.
  reason: ApplicationError
  weight: 63
  text: ["found NaN in local ", "found Inf in local "]
  regex: 'Error: '
  capture: ['Rank (?P<rank>\d+), node (?P<host>[^,\s]+),.* iteration #?(?P<step>\d+).*found (?P<detail>\w+ in local \w+ \w+)', 'Rank (?P<rank>\d+): found (?P<detail>\w+ in local \w+ \w+)']
  says: found {detail|a NaN}<< at iteration {step}>>
  causes: [numerical-error, gpu-fault]
  source: Megatron-LM d98e8a6 megatron/core/rerun_state_machine.py, distributed/param_and_grad_buffer.py
  examples: "RuntimeError: Rank 5, node n1, device 5, iteration 90: Unexpected result nan (message='found NaN in local forward loss calculation')"
- id: not-finite-exception
  reason: ApplicationError
  fact: exception
  traits: not-finite
  text: ["Error: ", "Exception: "]
  regex: '(?P<exception>[A-Z]\w*Error|Exception): (?P<detail>.*(?i:\bnans?\b|not finite|non-finite).*)'
  causes: [numerical-error, program-bug, gpu-fault]
  source: torchtitan b5bcd76 torchtitan/trainer.py
  examples: "RuntimeError: Loss or gradient norm is not finite on at least one rank at step 9"
- id: loss-not-finite
  role: warning
  fact: not-finite
  text: [oss nan, "oss: nan", oss=nan, "oss': nan", "oss\": NaN", "oss: NaN", "oss:  nan", "oss = nan", "oss:nan"]
  unless: '(?i)(?:val|eval|test|best)\w*[ _/]loss'
  capture: '(?i:step|iter(?:ation)?)\W{1,8}(?P<step>\d+)'
  says: printed a loss of NaN<< from step {step} on>>
  examples: "step 30 loss nan"
- id: parallel-sizes-do-not-fit
  reason: ApplicationError
  owner: config
  weight: 61
  blame: none
  text: [is not divisible by, "Invalid parallel dims: ", must be divisible by tensor parallel, Check batch related parameters, "does not match the number of "]
  regex: 'Error: (?P<detail>.*(?:world.size|WORLD_SIZE|parallel|batch.size|batch related|tasks per node|nodes configured).*)'
  says: has sizes that do not fit the number of ranks<< ({detail})>>
  causes: [job-settings]
  source: [Megatron-LM d98e8a6 megatron/core/parallel_state.py, torchtitan b5bcd76 torchtitan/distributed/parallel_dims.py, vllm 0.10.2 vllm/config/__init__.py]
  examples: "RuntimeError: world_size (6) is not divisible by 4"
- id: launcher-lacks-gpus
  reason: GpuUnavailable
  text: ["Unable to proceed, no GPU resources", "You requested gpu: ", No supported gpu backend found]
  says: found fewer GPUs than it was asked to use
  causes: [gpu-not-exposed, device-assignment]
  source: [DeepSpeed 0.19.5 deepspeed/launcher/runner.py, pytorch-lightning 2.6.0 src/lightning/fabric/utilities/device_parser.py]
  examples: "RuntimeError: Unable to proceed, no GPU resources available"
- id: extension-mismatch
  reason: LibraryMismatch
  text: [CUDAMismatchException, does not match the version torch was compiled with, mismatches the version that was used to compile,
         were compiled with different CUDA, doesn't have NCCL built in, Torch not compiled with CUDA, cuDNN version incompatibility,
         Loaded runtime CuDNN library, "but GTL library is not linked", "Version mismatch: The cluster was started with"]
  unless: Warning
  source: DeepSpeed edaa722 op_builder/builder.py
  examples: "RuntimeError: Distributed package doesn't have NCCL built in"
- id: megatron-signalled
  reason: ProcessKilled
  weight: 29
  blame: none
  traits: stop
  text: [exiting program after receiving SIGTERM, "] Received SIGTERM: "]
  says: was stopped by SIGTERM
  confirms: stopped-from-outside
  source: [Megatron-LM d98e8a6 megatron/training/training.py, pytorch-lightning 2.6.0 src/lightning/pytorch/trainer/connectors/signal_connector.py]
  examples: "[exiting program after receiving SIGTERM.] datetime: 2025-01-01 10:00:00"
- id: lightning-waits-for-ranks
  role: warning
  reason: RendezvousFailed
  weight: 32
  traits: last-words
  text: ["nitializing distributed: GLOBAL_RANK", "nitializing ddp: GLOBAL_RANK", "nitializing deepspeed distributed: GLOBAL_RANK"]
  regex: 'GLOBAL_RANK: 0, MEMBER: 1/(?P<wanted>\d+)'
  says: waited for the other ranks<< of {wanted}>> to start
  next: "Start as many processes as devices times num_nodes (under Slurm, srun with --ntasks-per-node equal to devices), with one MASTER_ADDR"
  source: pytorch-lightning 2.6.0 src/lightning/fabric/utilities/distributed.py
  examples: "Initializing distributed: GLOBAL_RANK: 0, MEMBER: 1/8"
