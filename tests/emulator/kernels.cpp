// The real kernels, compiled once for each architecture that has PTX of its own.
#include "device.h"

namespace {
#include "../../kernels/matmul.cu"
#if __CUDA_ARCH__ == 700
#include "../../kernels/attend.cu"
#include "../../kernels/order.cu"
#include "../../kernels/pointwise.cu"
#include "../../kernels/rank.cu"
#include "../../kernels/rows.cu"
#include "../../kernels/sample.cu"
#endif
}  // namespace
