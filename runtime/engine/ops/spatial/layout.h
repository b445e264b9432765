/* Runs of convolutions, and of the nodes between them, can keep their images with the channels
 * last. The graph stays an ordinary one: such a node takes and gives tensors of the permuted shape,
 * with a Transpose at each side, and those between two such nodes cancel. */
#pragma once

#include "engine/graph/rewrite.h"
#include "engine/kernels/convolution/convolution.h"

/* layout_transposes.c */

/* The shape to estimate costs with: planar, with a guess for each dynamic dimension. */
ringside_shape typical_shape(const struct value *image);

/* The image with its channels last. One of a lower rank is first extended as by broadcasting. */
struct value *insert_channels_last(struct node *place, struct value *image, int rank);

/* All users of the planar `image` get it from `channels_last`, which is available at `place`. */
void replace_with_channels_last(struct node *place, struct value *image,
                                struct value *channels_last);

/* The cycles that it adds to have the channels of a planar image last, and to serve one use of it
 * from such a copy. They are negative where a transposition in the model goes instead. */
double cost_to_channels_last(const struct value *image);
double cost_from_channels_last(const struct value *image, const struct node *user);

/* layout_nodes.c: the nodes other than convolutions. */

/* How many of its first inputs are images, if it can run with their channels last; else 0. */
size_t node_image_inputs(const struct node *node);

/* The cycles that this saves. */
double node_gain(const struct node *node);

void node_move_channels_last(struct node *node);

/* conv_lower.c */

/* False for a node that is no convolution, or one that stays on the plain path. */
bool conv_has_kernels(const struct node *node);

struct conv_estimate {
    double gain;       /* in cycles, from having the channels last */
    bool reads_planar; /* it can do so with an input that has not */
};

/* For a node that has kernels. False if only the planar ones take it. */
bool conv_estimate(const struct node *conv, struct conv_estimate *estimate);

void conv_lower(struct node *conv, enum convolution_layout layout);
