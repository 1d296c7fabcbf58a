#pragma once

#include <map>
#include <optional>
#include <string>

#include "sim/spmd/spmd.hpp"

namespace shardsim {

/// Keeps what a process's ranks hand to `Rank::compare`, and holds it to `LaunchOptions::reference` in the end.
class LaunchReference {
 public:
  explicit LaunchReference(const std::map<std::string, Tensor>& reference) : reference_(reference) {}

  /// `spec` is that of the distributed tensor of which `piece` is a part. Refuses a name that the reference lacks.
  void keep(const std::string& name, int rank, Tensor piece, std::optional<TensorSpec> spec, Site site);

  /// All processes of `team` call this. On the first, `result` gets the earliest failure, or the layouts.
  void finish(Transport& team, const Mesh& mesh, LaunchResult& result);

 private:
  struct Kept {
    Tensor piece;
    int line = 0;
  };

  const std::map<std::string, Tensor>& reference_;
  std::map<std::string, std::map<int, Kept>> kept_;
  /// As rank 0 gave them.
  std::map<std::string, std::optional<TensorSpec>> specs_;
};

}  // namespace shardsim
