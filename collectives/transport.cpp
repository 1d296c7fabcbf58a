#include "collectives/transport.hpp"
