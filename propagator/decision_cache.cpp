#include "propagator/decision_cache.hpp"

#include <algorithm>
#include <bit>

namespace shardsim {
namespace {

/// Whether the value of an argument counts. That of a tensor argument always does: it tells which
/// slots the argument has, or that it is `None` or a number.
bool value_counts(const Op& op, size_t position) {
  return !op.cache_key || op.schema.arguments[position].type == Parameter::Type::tensor ||
         in_cache_key(op, static_cast<int>(position));
}

/// Whether the shape and the placements of the tensor in `slot` count.
bool slot_counts(const Call& call, size_t slot) {
  if (!call.op().cache_key || call.op().cache_key->flatten_lists) return true;
  return std::any_of(call.arguments().begin(), call.arguments().end(), [&](const Value& argument) {
    return argument.is_tensor() && argument.tensor().id == static_cast<int>(slot);
  });
}

class Hasher {
 public:
  void add(uint64_t word) { state_ = (std::rotl(state_, 23) ^ word) * 0x9e3779b97f4a7c15; }
  void add(const Shape& sizes) {
    for (const int64_t size : sizes) add(static_cast<uint64_t>(size));
  }
  void add(const Placements& placements) {
    for (const Placement& p : placements) {
      add((static_cast<uint64_t>(p.kind) | static_cast<uint64_t>(p.reduction) << 2 | uint64_t{p.masked} << 5 |
           static_cast<uint64_t>(p.dim) << 6 | static_cast<uint64_t>(p.factor) << 14) ^
          std::bit_cast<uint64_t>(p.order));
    }
  }
  uint64_t value() const { return state_; }

 private:
  uint64_t state_ = 1;
};

uint64_t hash_key(const Query& query) {
  const Call& call = query.call;
  Hasher hasher;
  hasher.add(reinterpret_cast<uintptr_t>(&call.op()));
  hasher.add(query.mesh.hash());
  for (size_t slot = 0; slot < call.tensors().size(); ++slot) {
    if (!slot_counts(call, slot)) continue;
    const Tensor& tensor = call.tensors()[slot];
    hasher.add(static_cast<uint64_t>(tensor.dtype()));
    hasher.add(tensor.shape());
    hasher.add(tensor.strides());
    hasher.add(query.placements[slot]);
  }
  for (size_t position = 0; position < call.arguments().size(); ++position) {
    const Value& argument = call.arguments()[position];
    if (value_counts(call.op(), position)) hasher.add(argument.is_tensor() ? position : argument.hash());
  }
  for (const Query::Write& write : query.writes) {
    hasher.add(static_cast<uint64_t>(write.output) << 32 | static_cast<uint32_t>(write.slot));
    hasher.add(write.placements);
  }
  return hasher.value();
}

bool same_key(const Query& a, const Query& b) {
  const Op& op = a.call.op();
  if (&op != &b.call.op() || a.placements.size() != b.placements.size() || a.mesh != b.mesh || a.writes != b.writes) {
    return false;
  }
  for (size_t slot = 0; slot < a.placements.size(); ++slot) {
    const Tensor& x = a.call.tensors()[slot];
    const Tensor& y = b.call.tensors()[slot];
    const bool same = x.dtype() == y.dtype() && x.shape() == y.shape() && x.strides() == y.strides() &&
                      a.placements[slot] == b.placements[slot];
    if (!same && slot_counts(a.call, slot)) return false;
  }
  for (size_t position = 0; position < a.call.arguments().size(); ++position) {
    if (value_counts(op, position) && a.call.arguments()[position] != b.call.arguments()[position]) return false;
  }
  return true;
}

}  // namespace

bool in_cache_key(const Op& op, int position) {
  // The key inferred for a decomposition, its tensors and all that is no tensor, leaves nothing out either.
  if (!op.cache_key) return true;
  const Parameter& argument = op.schema.arguments.at(static_cast<size_t>(position));
  if (argument.type == Parameter::Type::tensor) return !argument.list || op.cache_key->flatten_lists;
  if (argument.type == Parameter::Type::memory_format) return true;
  const std::vector<std::string>& keywords = op.cache_key->keywords;
  if (std::find(keywords.begin(), keywords.end(), argument.name) != keywords.end()) return true;
  return !argument.keyword_only && position >= op.cache_key->from_position;
}

std::shared_ptr<const Decision> DecisionCache::find(const Query& query) {
  const auto found = by_hash_.find(hash_key(query));
  if (found == by_hash_.end() || !same_key(found->second->query, query)) return nullptr;
  entries_.splice(entries_.begin(), entries_, found->second);
  return found->second->decision;
}

void DecisionCache::insert(const Query& query, std::shared_ptr<const Decision> decision) {
  const uint64_t hash = hash_key(query);
  if (const auto old = by_hash_.find(hash); old != by_hash_.end()) entries_.erase(old->second);
  entries_.push_front({hash, query, std::move(decision)});
  by_hash_[hash] = entries_.begin();
  if (entries_.size() > capacity_) {
    by_hash_.erase(entries_.back().hash);
    entries_.pop_back();
  }
}

}  // namespace shardsim
