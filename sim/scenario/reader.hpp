#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sim/scenario/records.hpp"
#include "sim/scenario/scenario.hpp"

namespace shardsim {

struct ReadOptions {
  /// Replaces the sizes of the mesh's axes, if not empty.
  std::vector<int> mesh_sizes = {};
};

/// Gives nothing if the document is not ready, or turns out invalid, which it then records.
/// `registry` must outlive the scenario.
///
///     for (const Record& record : find_records(paths)) {
///       Document document = record.open(DocumentKind::scenario, filter);
///       if (auto scenario = read_scenario(document, registry)) use(*scenario);
///     }
std::optional<Scenario> read_scenario(Document& document, const Registry& registry, const ReadOptions& options = {});

/// One scenario from YAML or JSON text. Rejects an invalid one, naming the line.
Scenario parse_scenario(const std::string& text, const Registry& registry, const ReadOptions& options = {});

/// In the order of `Fault::Kind`.
const std::vector<std::string>& fault_kind_names();

}  // namespace shardsim
