#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace shardsim {

/// Counter-based random bits (the SplitMix64 output function): a pure function of its arguments.
/// It also serves to combine hashes and to derive keys.
constexpr uint64_t mix(uint64_t key, uint64_t counter) {
  uint64_t z = key + (counter + 1) * 0x9e3779b97f4a7c15ULL;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9ULL;
  z = (z ^ (z >> 27)) * 0x94d049bb133111ebULL;
  return z ^ (z >> 31);
}

/// The same on every platform and in every release.
uint64_t hash_text(std::string_view text);

/// Maps random bits to [0, 1).
constexpr double unit_interval(uint64_t bits) { return static_cast<double>(bits >> 11) * 0x1p-53; }

/// A seeded stream that gives the same values on every platform, unlike <random>'s distributions.
class Random {
 public:
  explicit Random(uint64_t seed) : key_(mix(seed, 0)) {}

  uint64_t bits() { return mix(key_, counter_++); }
  /// Both bounds included.
  int64_t integer(int64_t low, int64_t high);
  double real(double low, double high) { return low + (high - low) * unit_interval(bits()); }
  bool chance(double probability = 0.5) { return unit_interval(bits()) < probability; }
  /// 0 to `count - 1` in random order.
  std::vector<int64_t> permutation(int64_t count);

  template <class T>
  T pick(const std::vector<T>& choices) {
    return choices[static_cast<size_t>(integer(0, static_cast<int64_t>(choices.size()) - 1))];
  }

 private:
  uint64_t key_;
  uint64_t counter_ = 0;
};

}  // namespace shardsim
