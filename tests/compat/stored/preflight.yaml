# Every key that a config could have.
mode: enforce
level: standard
burn_in_seconds: 30
hang_seconds: 20
start_seconds: 60
checks:
  hostname: {action: block}
  gpu-ipc: {block_on_rocm: true}
  acs: {action: skip}
  driver: {action: warn}
  rdma-ports: {action: warn}
  gpu-memory: {min_bandwidth_percent: 50, max_gib: 4}
  gpu-compute: {min_speed_percent: 60}
  gpu-health: {action: warn, max_uncorrected_errors: 1, xid_minutes: 5, expected_gpus: 8, max_leftover_gib: 2}
  gpu-peer: {min_bandwidth_percent: 40}
  pcie-link: {action: warn, min_width_percent: 50, min_speed_percent: 50}
  rdma-transfer: {require_gpudirect: false}
  environment: {min_memlock_mib: 512, min_shm_mib: 128}
  job-consistency: {action: warn}
