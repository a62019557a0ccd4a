# The kernel, the C library and the loader.
rules:
- id: kernel-oom-kill
  reason: HostOutOfMemory
  fatal: true
  text: ["ut of memory: Kill", "oom-kill:constraint", invoked oom-killer, OOMKilled]
  unless: 'OOMKilled"?: false'
  says: was killed by the kernel for lack of memory
  confirms: host-memory
  examples: "Memory cgroup out of memory: Killed process 4242 (python) total-vm:90000000kB, anon-rss:60000000kB"
- id: allocation-failed
  reason: HostOutOfMemory
  weight: 79
  text: ["DefaultCPUAllocator: ", "std::bad_alloc", "[Errno 12] Cannot allocate memory", MemoryError, "Failed to malloc "]
  unless: 'except |OutOfMemoryError|(?i:warning)'
  source: [pytorch 02c45be c10/core/impl/alloc_cpu.cpp, nccl 5067397 src/include/alloc.h]
  examples: "RuntimeError: [enforce fail at alloc_cpu.cpp:117] err == 0. DefaultCPUAllocator: can't allocate memory: you tried to allocate 9000000000 bytes."
- id: disk-full
  reason: ApplicationError
  owner: config
  weight: 67
  text: [No space left on device, Disk quota exceeded, PytorchStreamWriter failed writing, "] . unexpected pos ",
         Not enough disk space, OutOfDiskError]
  unless: 'inotify|Warning|ibv_\w+\('  # verbs calls leave a stale errno
  says: could not write a file<< at {code}>><< ({detail})>>
  causes: [disk-full, shm-too-small, storage-or-network]
  source: pytorch 0089550 caffe2/serialize/inline_container.cc
  examples: "OSError: [Errno 28] No space left on device"
- id: nccl-out-of-descriptors
  reason: SocketConnectFailed
  weight: 67
  text: Too many open files
  regex: 'NCCL WARN|UCX  ERROR|[Ss]ocket'
  says: ran out of file descriptors
  confirms: resource-limit
  examples: "n1:7:9 [0] misc/socket.cc:420 NCCL WARN Net : Socket creation failed : Too many open files"
- id: limit-reached
  reason: ApplicationError
  owner: config
  weight: 67
  blame: alone
  text: [Too many open files, can't start new thread, pthread_create failed, "fork: Resource temporarily", Thread creation failed, received 0 items of ancdata]
  says: ran out of file descriptors or threads
  causes: [resource-limit]
  examples: "OSError: [Errno 24] Too many open files"
- id: nccl-library-missing
  reason: LibraryMismatch
  weight: 64
  text: Unable to load NCCL library
  says: could not load NCCL
  examples: "nccl_utils.cc:133: NCCL operation ncclGetUniqueId(&id) failed: Unable to load NCCL library. Multi-GPU collectives will not work."
- id: library-missing
  reason: LibraryMismatch
  text: ["undefined symbol: ", cannot open shared object file, "' not found (required by", "not defined in file lib"]
  regex: '(?:ImportError|OSError|RuntimeError|AttributeError): |symbol lookup error|error while loading shared|^\S+: /\S+: version |^\[rank\d+\]: /'
  unless: '(?i)warn|ignored|Failed to (?:import|load image)'
  capture: ['(?P<detail>[^\s/:]+: (?:undefined symbol|cannot open shared|version ).*)']
  examples:
  - "ImportError: /opt/torch/lib/libtorch_cuda.so: undefined symbol: ncclCommRegister"
  - "[rank2]: /opt/lib/attention.so: undefined symbol: _ZN3c104cuda9SetDeviceEi"
  - "all_reduce_perf: error while loading shared libraries: libnccl.so.2: cannot open shared object file"
- id: bus-error
  reason: ProcessCrashed
  fatal: true
  text: [Bus error]
  regex: 'Fatal Python error|Caught signal|Signal: |core dumped|\d+ Bus error|^Bus error|EXIT STRING'
  says: died of SIGBUS
  causes: [shm-too-small, storage-or-network, program-bug]
  examples: "Bus error (core dumped)"
- id: segmentation-fault
  reason: ProcessCrashed
  fatal: true
  text: [Segmentation fault, Illegal instruction, Floating point exception, "*** SIGSEGV", "segfault at ", double free or corruption, "free(): invalid",
         "malloc(): ", "corrupted size vs. prev_size", corrupted double-linked list, "munmap_chunk(): ", "free(): double free",
         "*** SIGILL", "*** SIGFPE", stack smashing detected, Segfault encountered]
  says: crashed<< at {code}>><< ({detail})>>
  examples:
  - "[n1:7    :0:7] Caught signal 11 (Segmentation fault: address not mapped to object at address (nil))"
  - "Fatal Python error: Segmentation fault"
- id: native-assertion
  reason: ProcessCrashed
  fatal: true
  text: [": Assertion `", "Assertion failed in file "]
  regex:
  - '\S: \S+:\d+: .*: (?P<detail>Assertion `.*'' failed)\.'
  - '(?P<detail>Assertion failed in file \S+ at line \d+: .*)'
  says: aborted in native code<< ({detail})>>
  causes: [program-bug, library-version]
  examples:
  - "solver: src/grid.c:40: refine: Assertion `cells > 0' failed."
  - "Assertion failed in file src/mpid/ch4/src/ch4_init.c at line 100: rank >= 0"
- id: shell-killed
  reason: ProcessKilled
  fatal: true
  traits: stop  # a watchdog may kill its whole process tree
  text: [" Killed  ", "Killed\n"]
  regex: '^Killed$|line \d+: +\d+ Killed|\]\+? +Killed'
  says: was killed by SIGKILL
  examples: "run.sh: line 9:    77 Killed                  python train.py"
- id: aborted
  role: follow-on
  reason: ProcessCrashed
  weight: 15
  fatal: true
  text: ["Aborted (core dumped)", "Fatal Python error: Aborted", "Signal: Aborted", "*** SIGABRT", " Aborted   "]
  says: aborted
  examples: "Aborted (core dumped)"
