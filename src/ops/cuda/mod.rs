//! The operations as CUDA kernels, launched through the driver alone.
