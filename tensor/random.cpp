#include "tensor/random.hpp"

#include <xxhash.h>

#include <numeric>
#include <utility>

namespace shardsim {

uint64_t hash_text(std::string_view text) { return XXH3_64bits(text.data(), text.size()); }

int64_t Random::integer(int64_t low, int64_t high) {
  if (high <= low) return low;
  const uint64_t count = static_cast<uint64_t>(high) - static_cast<uint64_t>(low) + 1;
  return static_cast<int64_t>(static_cast<uint64_t>(low) + (count == 0 ? bits() : bits() % count));
}

std::vector<int64_t> Random::permutation(int64_t count) {
  std::vector<int64_t> order(static_cast<size_t>(count));
  std::iota(order.begin(), order.end(), int64_t{0});
  for (int64_t i = count - 1; i > 0; --i) std::swap(order[i], order[integer(0, i)]);
  return order;
}

}  // namespace shardsim
