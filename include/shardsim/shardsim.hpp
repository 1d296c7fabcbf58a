#pragma once

// All that a C++ job, a plugin or a caller of `check_rules` needs.

#include "ops/builtin.hpp"
#include "sim/checker/check.hpp"
#include "sim/plugin/plugin.hpp"
#include "sim/spmd/job.hpp"
#include "tensor/random.hpp"
