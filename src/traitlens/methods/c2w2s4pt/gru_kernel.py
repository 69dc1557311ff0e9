"""The forward and backward pass of a GRU as compiled kernels, without PyTorch's per-step overhead.

Sequences are packed in order of decreasing length. The first `batch_sizes[step]` sequences are
active at each step, and `rows` lists the row of `inputs` that each one reads, step by step.
"""

from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401 (Numba uses SciPy's BLAS; threadpoolctl limits it only if loaded.)

from traitlens._utils.arrays import Ints
from traitlens._utils.jit import compile_kernel, inline_kernel
from traitlens.text.tokenization import TokenSequences

_ONE, _HALF = np.float32(1), np.float32(0.5)
_TANH_NUMERATOR, _TANH_DENOMINATOR = (
    np.array([[17325, 378, 1], [62370, 3150, 28]], np.float32) / 135135
)
_MIN_GRADIENT = np.float32(1e-20)  # Smaller gradients are flushed to 0: subnormals are slow.
# The activations saved per step: the gates r and z, the candidate state, and its term U h + b.
_RESET, _UPDATE, _CANDIDATE, _RECURRENT_TERM = range(4)


def schedule_steps(sequences: TokenSequences) -> tuple[Ints, Ints, Ints]:
    """Return each sequence's rank in the packing, `rows` for both directions, and `batch_sizes`."""
    lengths = sequences.lengths
    order = np.argsort(-lengths, kind="stable")
    steps, ranks = np.nonzero(np.arange(lengths.max())[:, None] < lengths[order])
    forward_rows = sequences.ids[sequences.starts[order[ranks]] + steps]
    backward_rows = sequences.ids[sequences.starts[order[ranks] + 1] - 1 - steps]
    rows = np.stack([forward_rows, backward_rows]).astype(int)
    return np.argsort(order), rows, np.bincount(steps)


@inline_kernel
def _approximate_tanh(x: Any) -> Any:
    """Apply Lambert's continued fraction to x / 2, then double. Unlike libm's, it vectorises."""
    half = _HALF * min(max(x, np.float32(-9)), np.float32(9))
    square = half * half
    p = half * (
        _ONE
        + square
        * (_TANH_NUMERATOR[0] + square * (_TANH_NUMERATOR[1] + square * _TANH_NUMERATOR[2]))
    )
    q = _ONE + square * (
        _TANH_DENOMINATOR[0] + square * (_TANH_DENOMINATOR[1] + square * _TANH_DENOMINATOR[2])
    )
    return (p + p) * q / (p * p + q * q)


@compile_kernel
def run_forward_pass(
    inputs: Any, u: Any, bias: Any, rows: Any, batch_sizes: Any, is_training: bool
) -> Any:
    """Return the final states and, if `is_training`, each step's input state and activations."""
    hidden_size, start = len(u), 0
    h = np.zeros((batch_sizes[0], hidden_size), np.float32)
    products = np.zeros((batch_sizes[0], 3 * hidden_size), np.float32)
    previous_states = np.empty((len(rows) if is_training else 1, hidden_size), np.float32)
    activations = np.empty((len(previous_states), 4, hidden_size), np.float32)
    for batch_size in batch_sizes:
        if start:  # The initial state is zero, and so is its product.
            np.dot(h[:batch_size], u, products[:batch_size])
        for i in range(batch_size):
            x, uh, state = inputs[rows[start + i]], products[i], h[i]
            slot = (start + i) * is_training
            gates, previous_state = activations[slot], previous_states[slot]
            flat_gates = gates.reshape(-1)
            for j in range(3 * hidden_size):
                uh[j] += bias[j]
            for j in range(2 * hidden_size):  # The sigmoids of r and z.
                flat_gates[j] = _HALF + _HALF * _approximate_tanh(_HALF * (x[j] + uh[j]))
            x_new, h_new = x[2 * hidden_size :], uh[2 * hidden_size :]
            for j in range(hidden_size):
                gates[_CANDIDATE, j] = _approximate_tanh(x_new[j] + gates[_RESET, j] * h_new[j])
            for j in range(hidden_size):
                gates[_RECURRENT_TERM, j], previous_state[j] = h_new[j], state[j]
            for j in range(hidden_size):
                z = gates[_UPDATE, j]
                state[j] = z * state[j] + (_ONE - z) * gates[_CANDIDATE, j]
        start += batch_size
    return h, previous_states, activations


@compile_kernel
def run_backward_pass(
    dh: Any,
    input_count: int,
    u: Any,
    rows: Any,
    batch_sizes: Any,
    previous_states: Any,
    activations: Any,
) -> Any:
    """Return the gradients of the inputs, `u` and the bias, given `dh` for the final states."""
    hidden_size, start, u_transposed = len(u), len(rows), np.ascontiguousarray(u.T)
    d_inputs = np.zeros((input_count, 3, hidden_size), np.float32)
    d_bias = np.zeros((3, hidden_size), np.float32)
    d_products, d_recurrent = np.empty((len(rows), 3, hidden_size), np.float32), np.empty_like(dh)
    for batch_size in batch_sizes[::-1]:
        start -= batch_size
        for i in range(batch_size):
            gates, previous_state = activations[start + i], previous_states[start + i]
            d_state, d_gates, d_x = dh[i], d_products[start + i], d_inputs[rows[start + i]]
            # `d_gates` receives the gradients of the pre-activations.
            for j in range(hidden_size):
                z, candidate = gates[_UPDATE, j], gates[_CANDIDATE, j]
                d_gates[_CANDIDATE, j] = d_state[j] * (_ONE - z) * (_ONE - candidate * candidate)
            for j in range(hidden_size):
                z, candidate = gates[_UPDATE, j], gates[_CANDIDATE, j]
                d_gates[_UPDATE, j] = d_state[j] * (previous_state[j] - candidate) * z * (_ONE - z)
            for j in range(hidden_size):
                r, h_new = gates[_RESET, j], gates[_RECURRENT_TERM, j]
                d_gates[_RESET, j] = d_gates[_CANDIDATE, j] * h_new * r * (_ONE - r)
            for gate in range(3):
                for j in range(hidden_size):
                    d_x[gate, j] += d_gates[gate, j]
            for j in range(hidden_size):
                d_gates[_CANDIDATE, j] *= gates[_RESET, j]
            for gate in range(3):
                for j in range(hidden_size):
                    d_bias[gate, j] += d_gates[gate, j]
        if not start:  # The initial state is a constant.
            break
        d_step = d_products[start : start + batch_size].reshape(batch_size, -1)
        np.dot(d_step, u_transposed, d_recurrent[:batch_size])
        for i in range(batch_size):
            for j in range(hidden_size):
                gradient = dh[i, j] * activations[start + i, _UPDATE, j] + d_recurrent[i, j]
                dh[i, j] = gradient * np.float32(abs(gradient) > _MIN_GRADIENT)
    first_count = batch_sizes[0]
    d_u = previous_states[first_count:].T @ d_products.reshape(len(rows), -1)[first_count:]
    return d_inputs.reshape(input_count, -1), d_u, d_bias.reshape(1, -1)
