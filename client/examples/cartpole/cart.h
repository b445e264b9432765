/* A simulated cart on a track, with a pole hinged on top. Units are SI. */
#pragma once

#include <stdbool.h>

#define CART_TRACK_END 2.4

struct cart {
    double position;
    double speed;
    double angle; /* from upright */
    double spin;
};

/* `action` is the motor's force, from -1 to 1. */
void cart_step(struct cart *cart, double action, double seconds);

/* Whether the pole is past saving, or the cart has left the track. */
bool cart_has_fallen(const struct cart *cart);
