/* A model that is a shared library, loaded from the runtime's own copy of its bytes. */
#pragma once

#include "base/source.h"

struct loaded_code;

/* Runs the library's constructors. Loading the same bytes again shares the first copy. */
int loaded_code_open(struct bytes library, struct loaded_code **code, struct error *error);

/* For dlsym(). */
void *loaded_code_handle(const struct loaded_code *code);

/* NULL is allowed. */
void loaded_code_close(struct loaded_code *code);
