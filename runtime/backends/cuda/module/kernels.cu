#include "backends/cuda/module/module.h"

#include "backends/cuda/kernels/kernels.h"

static_assert(sizeof(gpu_arguments) <= 4096, "the limit on a kernel's parameters");

/* __grid_constant__ lets the kernel take the arguments' address without a copy for each thread. */
template <gpu_kernel kernel>
static __global__ void __launch_bounds__(GPU_BLOCK_THREADS)
    run_block(const __grid_constant__ gpu_arguments arguments)
{
    __shared__ float shared[GPU_SHARED_FLOATS];
#pragma unroll
    for (uint32_t phase = 0; phase < kernel_phases(kernel); phase++) {
        if (phase > 0)
            __syncthreads();
        kernel_run_phase(kernel, &arguments, gpu_thread{blockIdx.x, threadIdx.x, phase, shared});
    }
}

template <gpu_kernel kernel> static cudaError_t start(const gpu_launch *launch, cudaStream_t stream)
{
    void *parameters[] = {const_cast<gpu_arguments *>(&launch->arguments)};
    return cudaLaunchKernel(run_block<kernel>, dim3(launch->blocks), dim3(GPU_BLOCK_THREADS),
                            parameters, 0, stream);
}

cudaError_t launch_kernel(const gpu_launch *launch, cudaStream_t stream)
{
    switch (launch->kernel) {
    case GPU_TRANSFER:
        return start<GPU_TRANSFER>(launch, stream);
    case GPU_CHAIN:
        return start<GPU_CHAIN>(launch, stream);
    case GPU_JOIN:
        return start<GPU_JOIN>(launch, stream);
    case GPU_DENSE:
        return start<GPU_DENSE>(launch, stream);
    case GPU_CELL:
        return start<GPU_CELL>(launch, stream);
    case GPU_SOFTMAX:
        return start<GPU_SOFTMAX>(launch, stream);
    case GPU_NORMALIZE:
        return start<GPU_NORMALIZE>(launch, stream);
    case GPU_REDUCE:
        return start<GPU_REDUCE>(launch, stream);
    case GPU_PRODUCT:
        break;
    }
    return cudaErrorInvalidDeviceFunction;
}
