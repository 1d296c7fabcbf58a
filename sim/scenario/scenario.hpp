#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "propagator/registry.hpp"
#include "sim/runtime/failure.hpp"
#include "sim/scenario/program.hpp"

namespace shardsim {

struct HandProgram;

struct SourceLocation {
  std::string file;
  int line = 0;
};

struct TensorInput {
  std::string name;
  /// Its mesh is the scenario's, or a sub-mesh of it. The placements are checked.
  TensorSpec spec;
  /// Its `range` or `values`, if it has either.
  Domain domain;
  /// One piece for each rank of the whole mesh, in its local shape, taken as given. Empty if not given.
  Tensors locals;
};

struct Fault {
  enum class Kind : uint8_t { crash, stall, corrupt };

  Kind kind = Kind::crash;
  int rank = 0;
  int line = 0;
};

struct ExpectedTensor {
  std::string name;
  std::optional<Shape> shape;
  std::optional<DType> dtype;
  /// As written: dims may be negative.
  std::optional<Placements> placements;
  /// Flat: int64 if every value is an integer or a bool, else float64. Undefined if not given.
  Tensor values;
  /// The same, for each rank. Undefined for a rank that must not bind the name.
  std::optional<Tensors> locals;
};

struct ExpectedFailure {
  FailureKind kind = FailureKind::wrong_result;
  std::optional<int> line;
  std::optional<std::vector<int>> ranks;
};

struct Expectations {
  std::vector<ExpectedTensor> tensors;
  std::optional<int64_t> max_traffic;
  std::optional<ExpectedFailure> failure;
};

/// An entry of `ops`, as written.
struct OwnOp {
  std::string schema;
  Program body;
  std::optional<Rules> rules;
};

/// An entry of `rules`.
struct GivenRules {
  std::string op;
  Rules rules;
};

/// A scenario that was read and found valid: its ops exist, and its names are bound before use.
struct Scenario {
  std::string name;
  SourceLocation source;
  Mesh mesh;
  std::vector<TensorInput> tensors;
  Program program;
  /// The scenario's own `ops` and `rules`, over the registry that it was read with. Null if it has none.
  std::shared_ptr<const Registry> own_registry;
  std::vector<Fault> faults;
  Expectations expect;
  /// What `own_registry` was made from, and the free text; only the writer reads these.
  std::vector<OwnOp> ops;
  std::vector<GivenRules> rules;
  std::string description;
  /// Set if the program communicates by hand, computes with numbers, has blocks or has a reference. `program` then
  /// lists its lines, each with its indentation and with no `condition`, and only this says how they run.
  std::shared_ptr<const HandProgram> by_hand = {};
  std::shared_ptr<const HandProgram> reference = {};
};

}  // namespace shardsim
