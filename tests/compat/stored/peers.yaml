self: {pod: job-1, node: gpu-2, hostname: worker, created: "2026-01-01T00:00:05Z"}
others:
- {pod: job-0, node: gpu-1, hostname: worker, created: "2026-01-01T00:00:00Z"}
