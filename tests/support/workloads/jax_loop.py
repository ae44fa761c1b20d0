"""jax_loop.py STEPS: a JAX loop that logs to stderr."""

import logging
import sys

import gpu
import jax
import jax.numpy as jnp


@jax.jit
def update(weights, batch):
    loss, gradient = jax.value_and_grad(lambda w: jnp.mean((batch @ w) ** 2))(weights)
    return weights - 0.01 * gradient, loss


logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
log = logging.getLogger("train")
log.setLevel(logging.INFO)
weights, batch = jnp.ones(8), jax.random.normal(jax.random.key(0), (16, 8))
for step in range(1, int(sys.argv[1]) + 1):
    gpu.work(step)
    weights, loss = update(weights, batch)
    loss = float(loss)
    gpu.note_end(step)
    log.info("step: %d, loss: %.4f", step, loss)
