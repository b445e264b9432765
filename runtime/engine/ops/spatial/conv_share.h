/* One image's convolution or pooling on several cores. */
#pragma once

#include "engine/kernels/convolution/convolution.h"
#include "engine/ops/share.h"

/* Its multiply-adds, or their worth. It need not be planned. */
double convolution_work(const struct convolution *convolution);

/* convolve(), where the scratch is the first of those that `sharing` describes. */
void share_convolution(const struct convolution *convolution, const struct convolution_data *data,
                       const struct sharing *sharing);

/* pool_channels_last(), on as many of `threads` cores as it is worth. */
void share_pooling(const struct pooling *pooling, float *output, const float *input,
                   unsigned threads);
