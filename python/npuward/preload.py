"""Imports all that a recovery would otherwise import on the way. For standby interpreters."""

# The first optimizer of a process imports torch._dynamo, and its first step the profiler.
import torch._dynamo
import torch.profiler  # noqa: F401

import npuward._runner  # noqa: F401
