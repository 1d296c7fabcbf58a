#pragma once

#include <string>
#include <vector>

#include "propagator/op.hpp"

// How in-place, `out=`, functional and foreach overloads relate to their bases, read from schemas alone.

namespace shardsim {

/// A kind of variant that a schema might be, with the name of the ops among which its base would be.
struct Kinship {
  Origin origin;
  std::string base_name;
};

std::vector<Kinship> possible_kinships(const Schema& variant);

/// Whether `variant` is that kind of variant of `base`.
bool is_variant_of(const Schema& variant, Origin origin, const Op& base);

/// Whether the argument is an `out=` tensor: written, and keyword-only.
bool is_out_argument(const Parameter& parameter);

/// Whether the op writes the argument at `position`, marked in the schema or not.
bool writes_argument(const Op& op, size_t position);

/// The position of the base's argument that takes the variant's argument at `position`; -1 for an `out=` tensor.
int base_position(const Op& variant, size_t position);

/// Whether a foreach op hands each element of this argument to another call of its base.
bool is_spread(const Op& variant, size_t position);

}  // namespace shardsim
