/* [NAME=]FILE, as `serve` and `load` take a model. */
#pragma once

#include "cli/command.h"

struct model_argument {
    char name[256];
    const char *path; /* points into the word */
    bool is_named;    /* else the name is the file's stem */
};

/* A word that is itself an existing path is a file, even if it holds "=". */
int parse_model_argument(const char *word, struct model_argument *model, struct error *error);
