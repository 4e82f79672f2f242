// The CUDA module itself, compiled for the host.

#include "compute/cuda/module.cu" // NOLINT(bugprone-suspicious-include)
