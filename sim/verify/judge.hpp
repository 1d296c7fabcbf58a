#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "propagator/plain_tracer.hpp"
#include "sim/runtime/unchecked.hpp"
#include "sim/scenario/scenario.hpp"
#include "sim/verify/compare.hpp"
#include "sim/verify/line_report.hpp"

namespace shardsim {

/// Verifies every step of a run with the step judge. It holds each live tensor's whole value, and keeps what the ranks
/// computed: so rounding upstream is no alarm, and the first wrong line is the guilty one. It never asks the
/// propagator, and reads schemas and tracks aliasing itself.
///
/// Each method takes all cohorts' reports, rank 0's first, and throws RunFailed at the first failure.
class Judge {
 public:
  Judge(const Registry& registry, uint64_t seed) : reference_(registry, PlainTracer::Mode::values), seed_(seed) {}

  /// `line` is null for the inputs and for the final showing.
  void verify(const Line* line, const std::vector<LineReport>& reports);

  /// The value of the tensor that rank 0 knows by `id`.
  Tensor value(int id) { return reference_.value(known_.at(id).ref); }

  /// Tells it which rules are given, and which inputs are seeded, so that it may try those rules on other values.
  void learn(const Scenario& scenario);
  /// The lines so far whose pass says nothing.
  std::vector<Unchecked> unchecked() const;
  /// The given rules that no line so far has used.
  std::vector<Unchecked> unused_rules() const;

 private:
  /// What the user fixed of a tensor's inputs. Of several, the last counts.
  enum class Source : uint8_t { values, seed, pieces };
  struct Provenance {
    Source source = Source::pieces;
    /// For a seeded input that is unchanged, the range that it was drawn from.
    std::optional<Domain::Range> range = {};
  };
  struct Known {
    TensorRef ref;
    TensorSpec spec;
    Tensor magnitude = {};
    Provenance provenance = {};
    /// For a pending tensor, what the ranks last reduced it to, and its value then: a write to any alias outdates it.
    Tensor completed = {};
    Tensor completed_from = {};
    /// Rank 0 made it on a line with branches and no name holds it, so its value is not known.
    bool is_hidden = false;
  };
  struct OpenCall;
  using Reports = std::vector<LineReport>;

  void verify_step(const Reports& reports, size_t index);
  void verify_move(const Step& step, Tensors pieces);
  void verify_op(const Step& step, std::vector<Tensors> pieces);
  void verify_composite(const Step& step);
  void verify_write(const Step& step, const std::vector<Tensors>& pieces);
  void verify_shown(const Snapshot& shown, const Tensors& pieces, const std::string& name);
  void verify_remade(const Step& step, const std::vector<Tensors>& pieces);
  [[noreturn]] void explain_stop(const Reports& reports, size_t verified_steps, bool branches);

  void enter_call(const Step& step);
  void note_in_call(const Step& step);
  void leave_call(const Step& step);

  void verify_by_names(const Line& line, const Reports& reports);
  std::optional<Failure> try_rules_of_branch(const LineReport& report);
  void adopt(int id, TensorRef tensor, bool is_base, const Assembled& got, const Provenance& provenance);

  Provenance derived_from(const std::vector<int>& ids) const;
  std::optional<Failure> try_users_rule(const Step& step);
  void note_unchecked(const std::string& reason);

  Assembled assembled(int id);
  std::vector<Assembled> assembled(const std::vector<int>& ids);
  Tensors run_reference(const Call& call, const std::vector<Assembled>& inputs);
  void remember(int id, Known known);
  void remember_hidden(const Snapshot& snapshot);
  void forget(int id);
  void add_context(Failure& failure, const Step& step) const;

  PlainTracer reference_;
  uint64_t seed_;
  std::unordered_map<int, Known> known_;
  std::vector<std::shared_ptr<OpenCall>> open_calls_;

  std::unordered_map<std::string, Provenance> inputs_;
  std::vector<std::string> given_rules_;
  std::unordered_set<std::string> used_rules_;
  /// Hashes of the calls on which a user's rule was tried.
  std::unordered_set<uint64_t> tried_;

  int line_ = 0;
  std::vector<Unchecked> unchecked_;
  int last_unchecked_line_ = -1;
  int64_t unlisted_lines_ = 0;
};

}  // namespace shardsim
