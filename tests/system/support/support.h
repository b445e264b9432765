/* What every test includes. */
#pragma once

#include "files.h"
#include "harness.h"
#include "models.h"
#include "process.h"
#include "puppet.h"
#include "runtime.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
