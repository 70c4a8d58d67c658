//! The operations as fused, vectorised kernels on all cores.
