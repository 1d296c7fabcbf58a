#include "sim/explain/drawing.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "tensor/layout.hpp"

namespace shardsim {
namespace {

constexpr int kMaxDrawnRanks = 16;
constexpr size_t kMaxBlocksAcross = 8;

/// The stretches of a dim that no rank's indices begin or end inside.
IndexSet blocks_of(const std::vector<Layout>& layouts, size_t dim) {
  std::set<int64_t> edges;
  for (const Layout& layout : layouts) {
    for (const IndexRange& range : layout[dim]) edges.insert({range.start, range.start + range.length});
  }
  IndexSet blocks;
  for (auto edge = edges.begin(); edge != edges.end() && std::next(edge) != edges.end(); ++edge) {
    blocks.push_back({*edge, *std::next(edge) - *edge});
  }
  return blocks;
}

bool holds(const IndexSet& indices, int64_t index) {
  return std::any_of(indices.begin(), indices.end(), [&](const IndexRange& range) {
    return range.start <= index && index < range.start + range.length;
  });
}

std::string holders_of(const std::vector<Layout>& layouts, int64_t row, int64_t column) {
  std::string ranks;
  for (size_t rank = 0; rank < layouts.size(); ++rank) {
    if (!holds(layouts[rank][0], row) || !holds(layouts[rank][1], column)) continue;
    ranks += (ranks.empty() ? "" : ",") + std::to_string(rank);
  }
  return ranks;
}

std::string label_of(const IndexRange& block) { return fmt::format("{}:{}", block.start, block.start + block.length); }

bool is_drawable(const TensorSpec& spec) {
  const auto too_fine = [](const Placement& p) { return p.factor > static_cast<int64_t>(kMaxBlocksAcross); };
  return spec.meta.ndim() >= 1 && spec.meta.ndim() <= 2 && spec.mesh.world_size() <= kMaxDrawnRanks &&
         std::none_of(spec.placements.begin(), spec.placements.end(), too_fine);
}

}  // namespace

std::vector<std::string> draw_layout(const TensorSpec& spec) {
  if (!is_drawable(spec)) return {};
  const bool is_vector = spec.meta.ndim() == 1;
  std::vector<Layout> layouts;
  for (int rank = 0; rank < spec.mesh.world_size(); ++rank) {
    Layout& layout = layouts.emplace_back(layout_of(spec.meta.shape(), spec.mesh, spec.placements, rank));
    if (is_vector) layout.insert(layout.begin(), IndexSet{{0, 1}});
  }
  const IndexSet rows = blocks_of(layouts, 0);
  const IndexSet columns = blocks_of(layouts, 1);
  if (rows.size() * columns.size() < 2 || std::max(rows.size(), columns.size()) > kMaxBlocksAcross) return {};

  const size_t margin = is_vector ? 0 : label_of(rows.back()).size() + 1;
  size_t width = label_of(columns.back()).size();
  for (const IndexRange& row : rows) {
    for (const IndexRange& column : columns)
      width = std::max(width, holders_of(layouts, row.start, column.start).size());
  }
  std::string header(margin, ' ');
  std::string border = header + "+";
  for (const IndexRange& column : columns) {
    header += fmt::format("  {:<{}} ", label_of(column), width);
    border += std::string(width + 2, '-') + "+";
  }
  header.erase(header.find_last_not_of(' ') + 1);

  std::vector<std::string> lines = {header, border};
  for (const IndexRange& row : rows) {
    std::string line = is_vector ? "|" : fmt::format("{:>{}} |", label_of(row), margin - 1);
    for (const IndexRange& column : columns) {
      line += fmt::format(" {:<{}} |", holders_of(layouts, row.start, column.start), width);
    }
    lines.insert(lines.end(), {line, border});
  }
  return lines;
}

}  // namespace shardsim
