#include "propagator/value.hpp"
