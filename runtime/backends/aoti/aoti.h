/* Packages from PyTorch's AOTInductor, on the CPU and without Python. Its runs lock and allocate.
 */
#pragma once

#include "container/backend.h"

extern const struct backend aoti_backend;
