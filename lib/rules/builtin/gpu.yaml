# CUDA, HIP, their drivers, and the kernel's Xid lines. Every library repeats the runtime's own words for an error,
# so these rules come before the libraries' rules.
rules:
- id: xid-hardware
  reason: GpuHardwareError
  text: "NVRM: Xid"
  regex:
  - 'Xid \([^)]*\): (?P<xid>48|62|64|74|79|94|95|109|119|120|136|140|143|14[4-9]|150|154|155|156|158),'
  - 'caused by previous Xid (?P<xid>48|62|64|74|79|94|95|109|119|120|14\d|15\d)\b'
  causes: [gpu-fault, driver-version]
  source: open-gpu-kernel-modules df1c9a3 src/nvidia/src/kernel/gpu/rc/kernel_rc.c
  examples:
  - "NVRM: Xid (PCI:0000:3b:00): 79, pid=0, GPU has fallen off the bus."
  - "NVRM: Xid (PCI:0000:3b:00): 45, pid=7, name=python, Ch 00000008 caused by previous Xid 145"
- id: xid-program
  reason: GpuProgramError
  weight: 70
  text: "NVRM: Xid"
  regex: 'Xid \([^)]*\): (?P<xid>13|31|43|69),'
  says: had a GPU kernel fail with Xid {xid}
  source: open-gpu-kernel-modules df1c9a3 src/nvidia/src/kernel/gpu/rc/kernel_rc.c
  examples: "NVRM: Xid (PCI:0000:3b:00): 31, pid=7, name=python, Ch 00000008, intr 00000000. MMU Fault"
- id: xid-other
  role: warning
  reason: GpuHardwareError
  weight: 45
  text: "NVRM: Xid"
  regex: 'Xid \([^)]*\): (?P<xid>\d+)'
  says: logged Xid {xid}, which is no failure by itself
  source: open-gpu-kernel-modules df1c9a3 src/nvidia/src/kernel/gpu/rc/kernel_rc.c
  examples: "NVRM: Xid (PCI:0000:3b:00): 63, pid=0, Row Remapper: New row marked for remapping"
- id: nvswitch-fatal
  reason: GpuHardwareError
  text: "SXid (PCI"
  regex: '\): \d+, Fatal'
  says: had an NVSwitch fail
  causes: [gpu-fault, fabric-manager]
  source: open-gpu-kernel-modules df1c9a3 src/common/nvswitch/kernel/inc/common_nvswitch.h
  examples: "nvidia-nvswitch2: SXid (PCI:0000:c6:00.0): 20034, Fatal, Link 30 LTSSM Fault Up"
- id: gpu-ecc
  reason: GpuHardwareError
  fatal: true
  text: [uncorrectable ECC error, ECC_UNCORRECTABLE, ErrorECCUncorrectable, ErrorECCNotCorrectable]
  says: hit an uncorrectable error in GPU memory
  confirms: gpu-fault
  examples: "RuntimeError: CUDA error: uncorrectable ECC error encountered"
- id: nvlink-error
  reason: GpuHardwareError
  fatal: true
  blame: none  # the GPUs at the far ends of the links report it too
  text: [uncorrectable NVLink error, NVLINK_UNCORRECTABLE, over nvlink or a hardware error]
  says: hit an NVLink error
  causes: [gpu-fault, fabric-manager, peer-died, program-bug]
  examples:
  - "RuntimeError: CUDA error: uncorrectable NVLink error detected during the execution"
  - "CUDA error: Invalid access of peer GPU memory over nvlink or a hardware error"
- id: gpu-lost
  reason: GpuHardwareError
  text: [fallen off the bus, GPU is lost, Unable to determine the device handle for, GPU requires reset, RmInitAdapter failed]
  says: lost a GPU
  source:
  - open-gpu-kernel-modules df1c9a3 src/nvidia/arch/nvalloc/unix/src/osinit.c
  - open-gpu-kernel-modules df1c9a3 src/nvidia/arch/nvalloc/unix/src/osapi.c
  examples: "Unable to determine the device handle for GPU0000:3B:00.0: Unknown Error"
- id: amd-gpu-hang
  reason: GpuHardwareError
  weight: 78
  text: [HW Exception by GPU node, GPU reset begin, uncorrectable hardware error]
  says: had a GPU hang or reset
  causes: [gpu-fault, driver-version, program-bug]
  examples: "HW Exception by GPU node-2 (Agent handle: 0x55d0) reason :GPU Hang"

- id: cuda-out-of-memory
  reason: GpuOutOfMemory
  text: [CUDA out of memory, HIP out of memory, torch.OutOfMemoryError, cuda.OutOfMemoryError]
  unless: '(?i)retrying|skipping (the |this )?batch|trying again|attempting to recover|UserWarning'
  capture: ['allocate (?P<size>[\d.]+ [KMGT]iB).*?(?P<free>[\d.]+ (?:[KMGT]iB|bytes))(?: is)? free', 'allocate (?P<size>[\d.]+ [KMGT]iB)']
  says: ran out of GPU memory<< asking for {size}>><< with {free} free>><< at {code}>>
  confirms: gpu-memory
  source: pytorch 001074d c10/cuda/CUDACachingAllocator.cpp
  examples: "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. GPU 1 has a total capacity of 79.15 GiB"
- id: pinned-memory
  reason: HostOutOfMemory
  weight: 78
  text: [Failed to CUDA host alloc, could not allocate pinned host memory]
  says: could not pin host memory
  causes: [host-memory, memlock-limit, gpu-memory]
  source: nccl 5067397 src/include/alloc.h
  examples: "n1:7:7 [0] include/alloc.h:40 NCCL WARN Failed to CUDA host alloc 4194304 bytes"
- id: gpu-allocation-retried
  role: warning  # TensorFlow and XLA ask for less until it fits
  reason: GpuOutOfMemory
  text: [" bytes) from device: ", ran out of memory trying to allocate]
  says: could not get all the GPU memory that it asked for
  examples: "I cuda_driver.cc:733] failed to allocate 9.00GiB (9663676416 bytes) from device: CUDA_ERROR_OUT_OF_MEMORY: out of memory"
- id: xla-out-of-memory
  reason: GpuOutOfMemory
  text: ["RESOURCE_EXHAUSTED: ", OOM when allocating tensor]
  regex: '(?i)out.of.memory|failed to allocate|OOM when|hbm'
  capture: 'allocate (?:request for )?(?P<size>[\d.]+ ?(?:bytes|[KMGT]iB))'
  fields: {framework: jax}
  says: ran out of GPU memory<< asking for {size}>><< at {code}>>
  confirms: gpu-memory
  examples: "jaxlib.xla_extension.XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 8589934592 bytes."
- id: gpu-allocation-failed
  reason: GpuOutOfMemory
  text: ["error: out of memory", "'out of memory'", CUDA_ERROR_OUT_OF_MEMORY, cudaErrorMemoryAllocation, hipErrorOutOfMemory,
         CUBLAS_STATUS_ALLOC_FAILED, CUDNN_STATUS_ALLOC_FAILED, Failed to CUDA calloc, Failed to CUDA malloc,
         "failed: out of memory", "[CUDA]: out of memory",
         "Error: out of memory", HSA_STATUS_ERROR_OUT_OF_RESOURCES, "error (2) : out of memory",
         "): out of memory"]
  source: nccl 5067397 src/include/alloc.h
  examples: "n1:7:7 [0] include/alloc.h:123 NCCL WARN Cuda failure 2 'out of memory'"

- id: device-assert
  reason: GpuProgramError
  fatal: true
  text: [device-side assert triggered, "] Assertion `", CUDA_ERROR_ASSERT, Device-side assertion]
  unless: 'Compile with|UCX'
  says: tripped an assertion in a GPU kernel<< near {code}>>
  causes: [program-bug]
  next: "An index or a label is probably out of range. To stop at the guilty line, run again with CUDA_LAUNCH_BLOCKING=1"
  examples:
  - "RuntimeError: CUDA error: device-side assert triggered"
  - "Indexing.cu:1146: indexSelectLargeIndex: block: [4,0,0], thread: [96,0,0] Assertion `srcIndex < srcSelectDimSize` failed."
- id: illegal-access
  reason: GpuProgramError
  fatal: true
  text: [illegal memory access was encountered, CUDA_ERROR_ILLEGAL_ADDRESS, misaligned address, an illegal instruction was encountered,
         Memory access fault by GPU, HSA_STATUS_ERROR_MEMORY_APERTURE, HSA_STATUS_ERROR_EXCEPTION, hardware stack error, no-retry page fault]
  says: had a GPU kernel touch memory that it must not<< near {code}>>
  next: "Run again with CUDA_LAUNCH_BLOCKING=1 to find the kernel. If it only ever happens on one GPU, suspect that GPU"
  examples:
  - "RuntimeError: CUDA error: an illegal memory access was encountered"
  - "Memory access fault by GPU node-4 (Agent handle: 0x5561) on address 0x7f3a00000000. Reason: Unknown."
- id: launch-failure
  reason: GpuProgramError
  owner: unknown
  weight: 70
  fatal: true
  traits: trapped
  text: [unspecified launch failure, CUDA_ERROR_LAUNCH_FAILED, the launch timed out and was terminated, CUDA_ERROR_LAUNCH_TIMEOUT]
  causes: [program-bug, gpu-fault, driver-version]
  examples: "RuntimeError: CUDA error: unspecified launch failure"
- id: math-library-failure
  reason: GpuProgramError
  weight: 66
  traits: trapped
  text: [CUBLAS_STATUS_, CUDNN_STATUS_, HIPBLAS_STATUS_, miopenStatus, CUFFT_INTERNAL_ERROR, invalid configuration argument,
         too many resources requested for launch, operation not permitted when stream is capturing]
  regex: '(?i)error|fail'
  unless: 'STATUS_SUCCESS|Plan failed with|Warning'
  causes: [program-bug, gpu-memory, library-version]
  examples: "RuntimeError: CUDA error: CUBLAS_STATUS_EXECUTION_FAILED when calling `cublasGemmEx`"

- id: driver-too-old
  reason: DriverMismatch
  text: [driver version is insufficient, driver on your system is too old, Driver/library version mismatch,
         unsupported display driver / cuda driver, forward compatibility was attempted, "NVRM: API mismatch",
         CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, CUDA_ERROR_COMPAT_NOT_SUPPORTED, cudaErrorInsufficientDriver,
         compiled with an unsupported toolchain, CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "unsatisfied condition: cuda",
         requires a newer CUDA driver, does not match DSO version, RM has detected an NVML/RM version mismatch,
         API call is not supported in the installed CUDA driver, installed CUDA driver is older than]
  confirms: driver-version
  causes: [library-version]
  source:
  - pytorch 00b27fd c10/cuda/CUDAFunctions.cpp
  - open-gpu-kernel-modules df1c9a3 src/nvidia/arch/nvalloc/unix/src/osapi.c
  examples:
  - "n1:7:7 [0] init.cc:1690 NCCL WARN Cuda failure 'CUDA driver version is insufficient for CUDA runtime version'"
  - "Failed to initialize NVML: Driver/library version mismatch"
- id: fabric-not-initialized
  reason: FabricNotReady
  text: [system not yet initialized, CUDA_ERROR_SYSTEM_NOT_READY, cudaErrorSystemNotReady]
  examples: "RuntimeError: Unexpected error from cudaGetDeviceCount(). Error 802: system not yet initialized"
- id: wrong-architecture
  reason: LibraryMismatch
  text: [no kernel image is available, invalid device function, hipErrorNoBinaryForGpu, CUDA_ERROR_NO_BINARY_FOR_GPU,
         named symbol not found, device kernel image is invalid, PTX JIT compilation failed]
  says: has code that was not built for its GPU
  examples: "RuntimeError: CUDA error: no kernel image is available for execution on the device"

- id: peer-access-unsupported
  reason: PeerAccessUnavailable
  text: [peer access is not supported between, CUDA_ERROR_PEER_ACCESS_UNSUPPORTED, peer mapping resources exhausted,
         failed to peer with device, hipErrorPeerAccessUnsupported]
  source: nccl 5067397 src/transport/p2p.cc
  examples: "n1:7:9 [0] transport/p2p.cc:275 NCCL WARN Cuda failure 217 'peer access is not supported between these two devices'"
- id: rocm-ipc-export
  reason: GpuIpcFailed
  owner: node
  text: [Failed to create ipc for, hipIpcGetMemHandle, hsa_amd_ipc_memory_create]
  regex: '(?i)fail|error|invalid'
  says: could not export AMD GPU memory to another process
  causes: [amdgpu-inbox-driver, ipc-mode-setting, library-version, iommu-enabled]
  source: ucx 9466d10 src/uct/rocm/ipc/rocm_ipc_md.c
  examples:
  - "[1700000000.000001] [n1:7    :0]    rocm_ipc_md.c:79   UCX  ERROR Failed to create ipc for 0x7f0000000000/8000"
  - "n1:7:9 [1] p2p.cc:240 NCCL WARN hipIpcGetMemHandle failed : invalid argument"
- id: rocm-ipc-import
  reason: GpuIpcFailed
  text: [hipIpcOpenMemHandle, fail to attach ipc mem, failed to open HIP IPC handle]
  regex: '(?i)fail|error|invalid'
  causes: [ipc-mode-setting, namespace-isolation, amdgpu-inbox-driver, no-p2p-path]
  source: ucx 9466d10 src/uct/rocm/ipc/rocm_ipc_ep.c
  examples: "[1700000000.000001] [n1:7    :0]  rocm_ipc_ep.c:90   UCX  ERROR fail to attach ipc mem 0x7f0000000000 4097"
- id: cuda-ipc-handle
  reason: GpuIpcFailed
  text: [failed to open CUDA IPC handle, failed to get CUDA IPC handle, IpcGetMemHandle, IpcOpenMemHandle, failed to open ipc mem handle,
         cuMemImportFromShareableHandle, pidfd_getfd, "CUDA error: mapping of buffer object failed"]
  regex: '(?i)fail|error|not permitted'
  source: nccl 5067397 src/transport/p2p.cc
  examples:
  - "n1:7:9 [0] transport/p2p.cc:238 NCCL WARN failed to open CUDA IPC handle : 1 invalid argument"
  - "[1700000000.000001] [n1:7    :0] cuda_ipc_cache.c:97   UCX  ERROR cuIpcOpenMemHandle() failed: invalid device context"
- id: nccl-p2p-cuda-failure
  reason: GpuIpcFailed
  weight: 79
  text: ["Cuda failure ", "HIP failure "]
  regex: 'transport/p2p\w*\.cc:\d+ '
  unless: operation not permitted
  causes: [namespace-isolation, ipc-mode-setting, no-p2p-path, driver-version, device-assignment]
  source: [nccl 5067397 src/include/checks.h, nccl 5067397 src/include/cudawrap.h]
  examples: "n1:7:9 [0] transport/p2p.cc:283 NCCL WARN Cuda failure 101 'invalid device ordinal'"

- id: wrong-device-number
  reason: GpuUnavailable
  text: [invalid device ordinal, CUDA_ERROR_INVALID_DEVICE, device >= 0 && device < num_gpus, Invalid device id]
  says: asked for a GPU that it does not have
  causes: [device-assignment, gpu-not-exposed]
  examples: "RuntimeError: CUDA error: invalid device ordinal"
- id: gpu-busy
  reason: GpuUnavailable
  text: [busy or unavailable, CUDA_ERROR_DEVICE_UNAVAILABLE, exclusive-thread device already in use]
  says: found its GPU busy or unavailable
  causes: [device-assignment, gpu-fault, gpu-not-exposed]
  examples: "RuntimeError: CUDA error: CUDA-capable device(s) is/are busy or unavailable"
- id: gpu-probe-failed
  role: warning  # libraries probe for a GPU in processes that need none
  reason: GpuUnavailable
  text: [failed call to cuInit, Can't initialize NVML, "No CUDA runtime is found", The NVIDIA Driver was not detected]
  says: looked for a GPU and found none
  examples: "E cuda_driver.cc:271] failed call to cuInit: CUDA_ERROR_NO_DEVICE: no CUDA-capable device is detected"
- id: no-gpu
  reason: GpuUnavailable
  text: [no CUDA-capable device is detected, No CUDA GPUs are available, No HIP GPUs are available, no ROCm-capable device,
         no GPUs found, Found no NVIDIA driver, CUDA_ERROR_NO_DEVICE, hipErrorNoDevice, Failed to initialize NVML,
         CUDA driver initialization failed, CUDA unknown error, "couldn't communicate with the NVIDIA driver",
         Unable to open /dev/kfd, no supported devices found for platform, Failed to infer device type, "Error: 0 active drivers",
         CUDA driver is a stub library, No visible GPU devices, Unexpected error from cudaGetDeviceCount,
         "libcuda.so.1: cannot open shared object", "nvmlInit_v2() failed", "nvmlInit() failed", "Failed to open libnvidia-ml"]
  unless: 'Could not load dynamic library|Failed to import|Could not dlopen|^(?:/\S*/)?libcuda\.so\.1: cannot'
  source: [pytorch 00b27fd c10/cuda/CUDAFunctions.cpp, nccl 5067397 src/os/linux.cc, nccl 5067397 src/misc/nvmlwrap.cc]
  examples:
  - "RuntimeError: No CUDA GPUs are available"
  - "Failed to initialize NVML: Unknown Error"
- id: nvml-device-failure
  reason: GpuUnavailable
  weight: 76
  text: [nvmlDeviceGet]
  regex: 'nvmlDeviceGet\w+\([^)]*\) failed'
  says: could not query a GPU
  causes: [gpu-fault, gpu-not-exposed, driver-version]
  source: nccl 5067397 src/misc/nvmlwrap.cc
  examples: "n1:7:7 [0] misc/nvmlwrap.cc:127 NCCL WARN nvmlDeviceGetHandleByIndex(3) failed: Unknown Error"
- id: cuda-initialization
  reason: GpuUnavailable
  weight: 62
  text: ["error: initialization error", "'initialization error'", "CUDA error: unknown error", "Cuda failure 999", "'unknown error'"]
  says: could not use its GPU
  causes: [gpu-fault, driver-version, program-bug, gpu-not-exposed]
  examples: "RuntimeError: CUDA error: initialization error"
