"""JAX, which calls NCCL from threads of its own."""
import os
import time

import jax
import jax.numpy as jnp

from common import RANK, STEPS, WORLD, fails, pause

jax.distributed.initialize(f"127.0.0.1:{os.environ['SPARE_PORT']}", WORLD, RANK, local_device_ids=[0])
total = jax.pmap(lambda x: jax.lax.psum(x, "i"), axis_name="i")
for step in range(STEPS):
    if fails(step):
        time.sleep(1000)  # stuck
    time.sleep(0.05)
    pause(step)
    total(jnp.ones((1, 1024))).block_until_ready()
