# vLLM, SGLang and TensorRT-LLM: their start-up checks, watchdogs and supervisors.
rules:
- id: kv-cache-too-small
  reason: GpuOutOfMemory
  blame: none  # the engine sizes the cache once, for all of its workers
  text: [No available memory for the cache blocks, larger than the available KV cache, that can be stored in KV cache]
  capture: ['\((?P<needed>[\d.]+ GiB) KV cache is needed.*memory \((?P<free>[\d.]+ GiB)']
  fields: {framework: vllm}
  says: had no room for the KV cache<< ({needed} needed, {free} free)>>
  confirms: gpu-memory
  next: "Lower --max-model-len, raise --gpu-memory-utilization, or spread the model over more GPUs with --tensor-parallel-size"
  source: vllm 0.10.2 vllm/v1/core/kv_cache_utils.py
  examples: "ValueError: To serve at least one request, (16.00 GiB KV cache is needed, which is larger than the available KV cache memory (4.50 GiB)."
- id: sglang-kv-cache-too-small
  reason: GpuOutOfMemory
  blame: none
  text: [Please try to increase --mem-fraction-static, "Not enough memory. Please", Prefill out of memory, Decode out of memory. Try]
  fields: {framework: sglang}
  says: had no room for the KV cache
  confirms: gpu-memory
  next: "Raise --mem-fraction-static, lower --max-running-requests or --context-length, or spread the model over more GPUs with --tp-size"
  source: sglang 0.5.17 python/sglang/srt/model_executor/pool_configurator.py, mem_cache/allocation.py
  examples: "RuntimeError: Not enough memory. Please try to increase --mem-fraction-static."
- id: gpu-held-by-another
  reason: GpuOutOfMemory
  owner: config
  blame: none  # it is not this process that holds the memory
  text: [is less than desired GPU memory utilization, memory capacity is unbalanced, Error in memory profiling]
  capture: '\((?P<free>[\d.]+)/(?P<total>[\d.]+ GiB)\) on startup'
  says: found GPU memory taken by another process<< ({free} of {total} free)>>
  confirms: gpu-memory
  causes: [device-assignment]
  next: "End what holds the GPU, or ask for a smaller share of it. See who holds it: {exec|}nvidia-smi --query-compute-apps=pid,name,used_memory --format=csv"
  source: [vllm 0.10.2 vllm/v1/worker/gpu_worker.py, sglang 0.5.17 python/sglang/srt/distributed/bootstrap.py]
  examples: "ValueError: Free memory on device (20.10/79.10 GiB) on startup is less than desired GPU memory utilization (0.9, 71.19 GiB)."
- id: vllm-cannot-wake
  reason: GpuOutOfMemory
  text: cumem_allocator.cpp
  regex: out of memory
  fields: {framework: vllm}
  says: could not take back the GPU memory that vLLM had given up in its sleep
  confirms: gpu-memory
  next: "Offload or free the trainer's GPU memory before vLLM wakes, or lower gpu_memory_utilization"
  source: vllm 0.10.2 csrc/cumem_allocator.cpp
  examples: "RuntimeError: CUDA Error: out of memory at /src/csrc/cumem_allocator.cpp:100"
- id: tensorrt-out-of-memory
  reason: GpuOutOfMemory
  text: ["Error Code 2: OutOfMemory", "Cuda Runtime (out of memory)", "[TensorRT-LLM][ERROR] CUDA runtime error in"]
  regex: 'OutOfMemory|out of memory'
  fields: {framework: trtllm}
  confirms: gpu-memory
  examples: "[TRT] [E] Error Code 2: OutOfMemory (Requested size was 9000000000 bytes.)"
- id: custom-all-reduce-failed
  reason: GpuIpcFailed
  weight: 71
  text: "custom_all_reduce.cuh:"
  regex: "'(?:invalid argument|invalid resource handle|peer access|invalid device)"
  says: could not share GPU memory for the engine's own all-reduce
  next: "Add --disable-custom-all-reduce, or unset expandable_segments in PYTORCH_CUDA_ALLOC_CONF, whose memory cannot be shared that way"
  examples: "Failed: Cuda error /src/csrc/custom_all_reduce.cuh:400 'invalid argument'"
- id: kv-transfer-registration
  reason: RdmaRegistrationFailed
  text: "] Failed to register memory"
  regex: 'rdma_\w+\.cpp'
  says: could not register its KV cache for RDMA
  causes: [peermem-missing, memlock-limit, resource-limit]
  examples: "E0101 10:00:00.000000 7 rdma_context.cpp:200] Failed to register memory 0x7f0000000000: Bad address [14]"
- id: kv-transfer-peer-lost
  role: follow-on
  reason: PeerLost
  text: [NIXL_ERR_REMOTE_DISCONNECT, Decode instance could be dead, connection with prefill instance]
  says: lost the other side of a KV cache's transfer
  examples: "nixl._bindings.nixlRemoteDisconnectError: NIXL_ERR_REMOTE_DISCONNECT"

- id: vllm-worker-silent
  role: follow-on
  reason: CollectiveTimeout
  weight: 27
  text: [Engine iteration timed out, "RPC call to ", RayChannelTimeoutError]
  regex: ['RPC call to (?P<call>\w+) timed out', 'iteration timed out|RayChannelTimeoutError']
  fields: {framework: vllm}
  says: gave up waiting for its workers<< in {call}>>
  source: vllm 0.10.2 vllm/v1/executor/multiproc_executor.py
  examples: "TimeoutError: RPC call to execute_model timed out."
- id: vllm-engines-missing
  reason: RendezvousFailed
  text: [Timed out waiting for engines to send, Did not receive response from front-end, Timed out waiting for engine core processes,
         Every node should have a unique IP address]
  fields: {framework: vllm}
  says: could not join vLLM's other processes<< ({detail})>>
  next: "Start every node with the same --data-parallel-address and its own VLLM_HOST_IP, and read why the late engine has not started"
  source: vllm 0.10.2 vllm/v1/engine/core_client.py, v1/engine/core.py, executor/ray_distributed_executor.py
  examples: "RuntimeError: Did not receive response from front-end process within 5 minutes"
- id: sglang-watchdog
  # It fires in the stuck process too, so it does not show that this one waited.
  role: follow-on
  reason: CollectiveTimeout
  weight: 28
  text: "atchdog timeout (self.watchdog_timeout="
  capture: 'watchdog_timeout=(?P<seconds>\d+)'
  fields: {framework: sglang}
  says: did not finish a batch<< in {seconds} s>>, and SGLang's watchdog fired
  source: sglang 0.5.17 python/sglang/srt/utils/watchdog.py
  examples: "[2025-01-01 10:00:00 TP1] Scheduler watchdog timeout (self.watchdog_timeout=300, self.soft=False)"
- id: sglang-dumps-its-state
  role: follow-on  # as its watchdog fires, or a child has crashed
  reason: CollectiveTimeout
  weight: 16
  text: ["Pyspy dump for PID ", "] Scheduler debug info:"]
  fields: {framework: sglang}
  says: dumped its state, as SGLang does when a batch does not end
  source: sglang 0.5.17 python/sglang/srt/utils/watchdog.py
  examples: "[2025-01-01 10:00:00 TP0] Pyspy dump for PID 77:"
- id: sglang-peers-still-loading
  role: follow-on
  reason: CollectiveTimeout
  waited: true
  text: "could finish the model loading, but there are other ranks"
  fields: {framework: sglang}
  says: loaded the model, and waited in vain for the other ranks to load it
  causes: [slow-rank, peer-died, storage-or-network]
  next: "Read the output of the ranks that did not load the model: they ran out of memory, or read from slow storage"
  source: sglang 0.5.17 python/sglang/srt/model_executor/model_runner_components/load_model_utils.py
  examples: "ValueError: TP rank 1 could finish the model loading, but there are other ranks that didn't finish loading."
- id: trtllm-hang
  role: follow-on
  reason: CollectiveTimeout
  weight: 28
  text: ["Hang detected after ", "Hang detected on rank "]
  capture: 'after (?P<seconds>\d+)'
  fields: {framework: trtllm}
  says: did not finish a batch<< in {seconds} s>>, and TensorRT-LLM's hang detector fired
  source: TensorRT-LLM 7ed07f0 tensorrt_llm/_torch/pyexecutor/hang_detector.py
  examples: "[TRT-LLM] [RANK 2] [E] Hang detected after 300 seconds."

# A supervisor names the worker that ended first. These are lighter than a timeout: a watchdog ends waiting workers too.
- id: vllm-worker-killed
  reason: ProcessKilled
  weight: 54
  fact: worker-exit
  fatal: true
  traits: final
  text: ["died, exit code: -9", "died unexpectedly (exit code: -9", "crashed with exit code -9", "during initialization (exit code: -9"]
  capture: &worker
  - 'VllmWorker-(?P<worker>\d+) died(?:.*code: (?P<exit_code>-?\d+))?'
  - 'scheduler_(?P<worker>\d+) \(pid=(?P<pid>\d+)\) crashed with exit code (?P<exit_code>-?\d+)'
  - 'pid (?P<pid>\d+) died, exit code: (?P<exit_code>-?\d+)'
  says: was killed by SIGKILL
  source: [vllm 0.10.2 vllm/executor/multiproc_worker_utils.py, sglang 0.5.17 python/sglang/srt/utils/watchdog.py]
  examples: "ERROR 01-01 10:00:00 multiproc_worker_utils.py:120] Worker VllmWorkerProcess pid 77 died, exit code: -9"
- id: engine-worker-died
  role: follow-on
  reason: ProcessCrashed
  weight: 26
  blame: self
  fact: worker-exit
  fatal: true
  traits: final
  text: ["Worker proc VllmWorker-", ") crashed with exit code ", "died, exit code: "]
  unless: 'code: (?:0|-15)\b'
  capture: *worker
  says: died<< with exit code {exit_code}>>, as its supervisor reports
  causes: [host-memory, program-bug, gpu-fault, shm-too-small]
  next: "Look for a kill or a GPU fault at that time on {the_node|the node}: dmesg -T | grep -iE 'out of memory|xid|segfault'"
  source: [vllm 0.10.2 vllm/v1/executor/multiproc_executor.py, sglang 0.5.17 python/sglang/srt/utils/watchdog.py]
  examples: "ERROR 01-01 10:00:00 [multiproc_executor.py:149] Worker proc VllmWorker-2 died unexpectedly, shutting down executor."
- id: tgi-shard-killed
  reason: ProcessKilled
  weight: 54
  fatal: true
  traits: final
  text: Shard process was signaled to shutdown with signal 9
  capture: 'rank=(?P<rank>\d+)'
  says: was killed by SIGKILL
  source: text-generation-inference db931fc launcher/src/main.rs
  examples: "ERROR shard-manager: text_generation_launcher: Shard process was signaled to shutdown with signal 9 rank=3"
- id: tgi-shard-signalled
  role: follow-on  # a watchdog aborts the shards that waited
  reason: ProcessCrashed
  weight: 15
  blame: none
  fatal: true
  traits: final
  text: "Shard process was signaled to shutdown with signal "
  regex: 'signal (?P<signal>4|6|7|8|11)\b'
  subject: A shard
  says: died of signal {signal}
  source: text-generation-inference db931fc launcher/src/main.rs
  examples: "ERROR shard-manager: text_generation_launcher: Shard process was signaled to shutdown with signal 11 rank=3"
- id: tgi-shard-failed
  role: follow-on
  reason: ApplicationError
  weight: 13
  blame: none
  fatal: true
  traits: final
  text: "text_generation_launcher: Shard "
  regex: 'Shard \d+ (?:crashed|failed to start)'
  subject: A shard
  says: ended with an error
  source: text-generation-inference db931fc launcher/src/main.rs
  examples: "ERROR text_generation_launcher: Shard 2 failed to start"
- id: vllm-engine-dead
  role: follow-on
  reason: PeerLost
  weight: 17
  fatal: true
  traits: final
  text: [EngineDeadError, Engine core initialization failed, WorkerProc initialization failed, Engine process failed to start,
         "RuntimeError: cancelled", Background loop has errored, EngineCore failed to start, "Engine is already dead", "Engine process (pid ",
         EngineCore encountered a fatal error, WorkerProc failed to start]
  fields: {framework: vllm}
  says: lost its engine or a worker
  causes: [peer-died]
  next: &first-error "The failure is the first error of an engine or worker process, earlier in the output. Give whichrank the whole output of every node"
  source: vllm 0.10.2 vllm/v1/engine/core.py, v1/engine/utils.py, v1/executor/multiproc_executor.py
  examples: "RuntimeError: Engine core initialization failed. See root cause above."
- id: vllm-engine-gone
  role: follow-on
  reason: PeerLost
  weight: 17
  traits: parting
  text: " died unexpectedly, shutting down"
  fields: {framework: vllm}
  says: lost its engine process
  causes: [peer-died, host-memory]
  next: *first-error
  source: vllm 0.10.2 vllm/v1/engine/core_client.py
  examples: "ERROR 01-01 10:00:00 [core_client.py:564] Engine core proc EngineCore_DP0 died unexpectedly, shutting down client."
- id: engine-child-failed
  # Older SGLang releases misspell "process".
  role: follow-on
  reason: PeerLost
  weight: 17
  fatal: true
  traits: final
  text: [Received sigquit from a child proces, " scheduler is dead", scheduler died during initialization, Child process unexpectedly failed,
         "Initialization failed. warmup error", Executor worker returned error]
  says: lost a worker process
  causes: [peer-died, host-memory]
  next: *first-error
  source: [sglang 0.5.17 python/sglang/srt/entrypoints/engine.py, TensorRT-LLM 7ed07f0 tensorrt_llm/executor/proxy.py]
  examples: "[2025-01-01 10:00:00] Received sigquit from a child process. It usually means the child failed."

# A server goes on from these, so they are a failure only where its log ends in them.
- id: vllm-workers-busy
  role: warning
  reason: CollectiveStalled
  weight: 32
  traits: last-words
  text: No available shared memory broadcast block
  fields: {framework: vllm}
  says: waited for a worker that did not answer
  source: vllm 0.10.2 vllm/distributed/device_communicators/shm_broadcast.py
  examples: "INFO 01-01 10:00:00 [shm_broadcast.py:466] No available shared memory broadcast block found in 60 seconds."
- id: vllm-waits-for-engines
  role: warning
  reason: RendezvousFailed
  weight: 32
  traits: last-words
  text: "remote core engine proc(s) to"
  capture: '(?P<detail>\d+ local, \d+ remote)'
  fields: {framework: vllm}
  says: waited for engine processes to start<< ({detail})>>
  next: "Start every node with the same --data-parallel-address, and read why the late engine has not started"
  source: vllm 0.10.2 vllm/v1/engine/utils.py
  examples: "DEBUG 01-01 10:00:00 [utils.py:750] Waiting for 0 local, 2 remote core engine proc(s) to connect."
- id: sglang-unhealthy
  role: warning
  reason: CollectiveStalled
  weight: 32
  traits: last-words
  text: "Health check failed. Server couldn't get a response"
  fields: {framework: sglang}
  says: gave no output for its own health check
  source: sglang 0.5.17 python/sglang/srt/entrypoints/http_server.py
  examples: "[2025-01-01 10:00:00] Health check failed. Server couldn't get a response from detokenizer for last 20 seconds."
- id: kv-transfer-failed
  role: warning
  reason: PeerLost
  weight: 32
  traits: last-words
  text: [" transfer failed for request rank=", " bootstrap failed for request rank=", " handshake failed for request rank=",
         fail to receive KV Cache transfer done signal, Some requests timed out when bootstrapping]
  unless: Abort
  fields: {framework: sglang}
  says: could not pass a KV cache between prefill and decode
  causes: [peer-died, slow-rank, firewall-or-routing, wrong-hca]
  next: "Diagnose the output of the other side, prefill or decode, and check that both name working adapters in --disaggregation-ib-device"
  source: sglang 0.5.17 python/sglang/srt/disaggregation/decode.py, prefill.py, common/conn.py
  examples: "[2025-01-01 10:00:00 TP0] Decode transfer failed for request rank=0 decode_req.req.rid='a1' with exception KVTransferError"
- id: kv-transfer-cannot-connect
  role: warning
  reason: SocketConnectFailed
  weight: 33
  traits: last-words
  text: "ASIO exception: connect: "
  capture: 'connect: (?P<detail>.*)'
  says: could not connect to the other side of a KV cache's transfer<< ({detail})>>
  causes: [peer-died, firewall-or-routing, wrong-socket-interface]
  next: "Check that the other side, prefill or decode, is running, and that the address it gave Mooncake can be reached from here"
  examples: "E0101 10:00:00.000000 7 tcp_transport.cpp:300] TcpTransport: ASIO exception: connect: No route to host"

- id: request-refused
  role: context
  fact: ignored
  text: [Error in preprocessing prompt inputs, Error in applying chat template]
  source: vllm 0.10.2 vllm/entrypoints/openai/serving_chat.py
  examples: "ERROR 01-01 10:00:00 [serving_chat.py:251] Error in preprocessing prompt inputs"
- id: request-answered-with-refusal
  role: context
  fact: retraction
  text: ['" 400 Bad Request', '" 422 Unprocessable']
  examples: 'INFO:     10.0.0.9:40000 - "POST /v1/completions HTTP/1.1" 400 Bad Request'
- id: request-served
  role: context
  fact: served
  text: '" 200 OK'
  regex: '"POST '
  examples: 'INFO:     10.0.0.9:40000 - "POST /v1/completions HTTP/1.1" 200 OK'
- id: server-ready
  role: context
  fact: ready
  text: [Application startup complete, The server is fired up and ready, All distributed processes registered, Ray runtime started, Connected to Ray cluster]
  examples: "INFO:     Application startup complete."
- id: vllm-warmed-up
  role: context
  fact: ready
  text: [profiling/warmup run took, Graph capturing finished in, "warmup model) took"]
  examples: "INFO 01-01 10:00:00 [gpu_model_runner.py:3000] Graph capturing finished in 70 secs, took 0.50 GiB"
- id: prompts-answered
  role: context
  fact: done
  text: "Processed prompts: 100%"
  examples: "Processed prompts: 100%|##########| 4/4 [00:01<00:00,  4.00it/s]"
- id: runs-vllm
  role: context
  fact: setting
  text: [vLLM API server version, " LLM engine (v"]
  fields: {framework: vllm}
  examples: "INFO 01-01 10:00:00 [api_server.py:1896] vLLM API server version 0.10.2"
- id: runs-sglang
  role: context
  fact: setting
  text: "server_args=ServerArgs("
  fields: {framework: sglang}
  examples: "[2025-01-01 10:00:00] server_args=ServerArgs(model_path='/models/m')"
