#include "sim/report/html_figures.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "sim/report/markup.hpp"
#include "sim/report/terminal.hpp"
#include "sim/verify/run.hpp"
#include "tensor/layout.hpp"

namespace shardsim {
namespace {

/// The style sheet has classes c0 to c7.
constexpr int kColors = 8;

/// Consecutive indices of one dim that the same ranks hold.
struct Segment {
  IndexRange indices;
  /// What the position along this dim adds to the number of the lowest rank that holds an element.
  int rank_offset = 0;
  /// Numbers the pieces of this dim.
  int piece = 0;
};

/// The lowest `limit` ranks that differ from `rank` only along `axes`, on which `rank` is first.
std::vector<int> ranks_along(const Mesh& mesh, const std::vector<int>& axes, int rank, size_t limit) {
  std::vector<int> ranks = {rank};
  for (const int axis : axes) {
    std::vector<int> spread;
    for (const int first : ranks) {
      for (int at = 0; at < mesh.size(axis) && spread.size() < limit; ++at)
        spread.push_back(mesh.peer(first, axis, at));
    }
    ranks = std::move(spread);
  }
  return ranks;
}

/// In ascending order. A dim that the tensor lacks is one segment.
std::vector<Segment> segments_of(const TensorSpec& spec, int dim) {
  if (dim < 0) return {{{0, 1}}};
  std::vector<int> axes;
  for (int axis = 0; axis < spec.mesh.ndim(); ++axis) {
    if (spec.placements[axis].is_shard(dim)) axes.push_back(axis);
  }
  std::vector<Segment> segments;
  int piece = 0;
  for (const int rank : ranks_along(spec.mesh, axes, 0, kMaxRanks)) {
    const Layout layout = layout_of(spec.meta.shape(), spec.mesh, spec.placements, rank);
    for (const IndexRange& range : layout[dim]) segments.push_back({range, rank, piece});
    ++piece;
  }
  std::sort(segments.begin(), segments.end(),
            [](const Segment& a, const Segment& b) { return a.indices.start < b.indices.start; });
  return segments;
}

/// Neighbours in a row or a column differ.
int color_of(int row_piece, int column_piece) { return (row_piece * 3 + column_piece) % kColors; }

/// Keeps the first few and the last. An empty segment stands for those between.
void elide(std::vector<Segment>& segments) {
  constexpr int kShown = 8;
  if (segments.size() <= kShown) return;
  segments.erase(segments.begin() + kShown - 3, segments.end() - 2);
  segments[kShown - 3] = {};
}

std::string slice_text(const Segment& segment, int dim) {
  if (dim < 0) return "";
  if (segment.indices.length == 0) return "&hellip;";
  return fmt::format("{}:{}", segment.indices.start, segment.indices.start + segment.indices.length);
}

/// The dims for rows and columns: those that are cut, else the first. -1 where the tensor has too few.
std::pair<int, int> dims_to_draw(const TensorSpec& spec) {
  if (spec.meta.ndim() < 2) return {-1, spec.meta.ndim() - 1};
  std::vector<int> dims(spec.meta.ndim());
  std::iota(dims.begin(), dims.end(), 0);
  std::stable_partition(dims.begin(), dims.end(), [&](int dim) {
    return std::any_of(spec.placements.begin(), spec.placements.end(),
                       [&](const Placement& placement) { return placement.is_shard(dim); });
  });
  return std::minmax(dims[0], dims[1]);
}

/// The ranks that share a cell with `rank`: replicas, contributors, and those that cut a dim not drawn.
std::string holders_text(const Mesh& mesh, const std::vector<int>& sharing_axes, int rank) {
  constexpr int kListed = 4;
  int count = 1;
  for (const int axis : sharing_axes) count *= mesh.size(axis);
  std::string text;
  for (const int holder : ranks_along(mesh, sharing_axes, rank, count > kListed ? 2 : kListed)) {
    text += fmt::format("{}{}", text.empty() ? "" : ", ", holder);
  }
  return count > kListed ? fmt::format("{}, &hellip; <small>({})</small>", text, count) : text;
}

std::string figure(const std::string& caption, std::string_view kind, const std::string& rows,
                   const std::string& note) {
  return fmt::format("<figure><figcaption>{}</figcaption><table class=\"{}\">{}</table><small>{}</small></figure>\n",
                     caption, kind, rows, note);
}

/// Splits `size` items into at most `limit` bins of equal width.
struct Bins {
  Bins(int64_t items, int64_t limit)
      : size(items), width(std::max<int64_t>(ceil_div(items, limit), 1)), count(ceil_div(items, width)) {}

  std::string label(int64_t bin) const {
    const int64_t last = std::min((bin + 1) * width, size) - 1;
    return last == bin * width ? std::to_string(last) : fmt::format("{}-{}", bin * width, last);
  }

  int64_t size;
  int64_t width;
  int64_t count;
};

int color_at(const std::vector<std::vector<Segment>>& segments, const Shape& coordinates) {
  int row_piece = 0;
  int column_piece = 0;
  for (size_t dim = 0; dim < segments.size(); ++dim) {
    const auto after = std::partition_point(segments[dim].begin(), segments[dim].end(), [&](const Segment& segment) {
      return segment.indices.start <= coordinates[dim];
    });
    row_piece = (row_piece * 3 + column_piece) % kColors;
    column_piece = std::prev(after)->piece;
  }
  return color_of(row_piece, column_piece);
}

std::string collectives_figure(const std::vector<const Plan*>& plans) {
  std::map<std::string, Cost> by_kind;
  for (const Plan* plan : plans) {
    for (const PlanStep& step : plan->steps) {
      if (step.cost.traffic > 0) by_kind[describe(step, plan->source.mesh)] += step.cost;
    }
  }
  std::string rows;
  for (const auto& [kind, cost] : by_kind) {
    rows += fmt::format("<tr><td>{}<td class=n>{} &times;<td class=n>{}", escape_markup(kind), cost.collectives,
                        format_bytes(cost.traffic));
  }
  return figure("Traffic by collective", "list", rows, "");
}

/// At most: in a step, each rank sends to each other of its group.
double message_bound(const std::vector<const Plan*>& plans) {
  double messages = 0;
  for (const Plan* plan : plans) {
    for (const PlanStep& step : plan->steps) {
      double pairs = plan->source.mesh.world_size();
      for (const int axis : step.axes) pairs *= plan->source.mesh.size(axis);
      messages += pairs;
    }
  }
  return messages;
}

std::string rank_to_rank_figure(const std::vector<const Plan*>& plans, int ranks) {
  const Bins bins(ranks, 16);
  std::vector<int64_t> bytes(bins.count * bins.count);
  for (const Plan* plan : plans) {
    for_each_transfer(*plan, [&](int from, int to, int64_t size) {
      bytes[from / bins.width * bins.count + to / bins.width] += size;
    });
  }
  const auto most = static_cast<double>(*std::max_element(bytes.begin(), bytes.end()));
  std::string rows = "<tr><th>";
  for (int64_t to = 0; to < bins.count; ++to) rows += "<th>" + bins.label(to);
  for (int64_t from = 0; from < bins.count; ++from) {
    rows += "<tr><th>" + bins.label(from);
    for (int64_t to = 0; to < bins.count; ++to) {
      const int64_t sent = bytes[from * bins.count + to];
      rows += sent == 0
                  ? "<td>"
                  : fmt::format("<td style=\"--heat:{:.2f}\">{}", static_cast<double>(sent) / most, format_bytes(sent));
    }
  }
  return figure("Traffic from rank to rank", "traffic", rows,
                bins.width == 1 ? "Rows send, columns receive."
                                : fmt::format("Rows send, columns receive; ranks in groups of {}.", bins.width));
}

}  // namespace

std::string layout_figure(const std::string& name, const TensorSpec& spec) {
  const std::string caption =
      fmt::format("<b>{}</b> <code>{}</code>", escape_markup(name), escape_markup(to_string(spec)));
  if (spec.meta.numel() == 0) return figure(caption, "layout", "", "It has no elements.");
  const auto [row_dim, column_dim] = dims_to_draw(spec);
  std::vector<Segment> row_segments = segments_of(spec, row_dim);
  std::vector<Segment> column_segments = segments_of(spec, column_dim);
  elide(row_segments);
  elide(column_segments);

  std::string note = spec.meta.ndim() > 2 ? fmt::format("Dim {} down, dim {} across. ", row_dim, column_dim) : "";
  std::vector<int> sharing_axes;
  for (int axis = 0; axis < spec.mesh.ndim(); ++axis) {
    const Placement& placement = spec.placements[axis];
    if (placement.is_shard(row_dim) || placement.is_shard(column_dim)) continue;
    sharing_axes.push_back(axis);
    const std::string what = placement.is_replicate() ? "Copies"
                             : placement.is_shard()   ? fmt::format("Dim {} is cut", placement.dim)
                                                      : fmt::format("Pending {}", to_string(placement.reduction));
    note += fmt::format("{} on axis {}. ", what, escape_markup(spec.mesh.axes()[axis].name));
  }
  if (spec.mesh.copies() > 1) note += fmt::format("The first of {} sub-meshes.", spec.mesh.copies());

  std::string rows = "<tr><th>";
  for (const Segment& column : column_segments) rows += "<th>" + slice_text(column, column_dim);
  for (const Segment& row : row_segments) {
    rows += "<tr><th>" + slice_text(row, row_dim);
    for (const Segment& column : column_segments) {
      if (row.indices.length == 0 || column.indices.length == 0) {
        rows += "<td>&hellip;";
      } else {
        rows += fmt::format("<td class=c{}>{}", color_of(row.piece, column.piece),
                            holders_text(spec.mesh, sharing_axes, row.rank_offset + column.rank_offset));
      }
    }
  }
  return figure(caption, "layout", rows, note);
}

std::string wrong_elements_figure(const WrongElements& wrong) {
  const Tensor& meta = wrong.spec.meta;
  if (meta.numel() == 0) return "";
  const Bins columns(meta.size(-1), 48);
  const Bins rows(meta.numel() / columns.size, 24);
  std::vector<bool> marked(rows.count * columns.count);
  for (const int64_t position : wrong.positions) {
    marked[position / columns.size / rows.width * columns.count + position % columns.size / columns.width] = true;
  }
  std::vector<std::vector<Segment>> segments;
  for (int dim = 0; dim < meta.ndim(); ++dim) segments.push_back(segments_of(wrong.spec, dim));

  std::string cells;
  for (int64_t row = 0; row < rows.count; ++row) {
    cells += "<tr><th>" + rows.label(row);
    for (int64_t column = 0; column < columns.count; ++column) {
      const Shape first = unravel(row * rows.width * columns.size + column * columns.width, meta.shape());
      cells += marked[row * columns.count + column]
                   ? fmt::format("<td class=wrong title=\"{}\">&times;", to_string(first))
                   : fmt::format("<td class=c{}>", color_at(segments, first));
    }
  }
  std::string note = meta.ndim() > 2 ? "The last dim runs across, the others down. " : "";
  if (rows.width * columns.width > 1)
    note += fmt::format("A cell is {} &times; {} elements. ", rows.width, columns.width);
  if (static_cast<int64_t>(wrong.positions.size()) < wrong.count)
    note += fmt::format("Only the first {} are marked.", wrong.positions.size());
  return figure(fmt::format("<b>{} of {} wrong</b>", wrong.count, counted(meta.numel(), "element")), "elements", cells,
                note);
}

std::string traffic_figures(const std::vector<const Plan*>& plans, int ranks) {
  constexpr double kMaxMessages = 2e7;
  if (plans.empty()) return "";
  return collectives_figure(plans) +
         (message_bound(plans) <= kMaxMessages
              ? rank_to_rank_figure(plans, ranks)
              : "<p><small>There are too many messages to draw from rank to rank.</small></p>");
}

std::string explicit_calls_figure(const std::vector<LineTrace>& lines) {
  std::string rows;
  for (const LineTrace& line : lines) {
    for (const ExplicitCall& call : line.explicit_calls) {
      if (call.cost.traffic == 0) continue;
      rows += fmt::format("<tr><td>line {}<td>{}<td>{}<td class=n>{}", line.number, escape_markup(describe(call)),
                          escape_markup(call.tensor), format_bytes(call.cost.traffic));
    }
  }
  return rows.empty() ? "" : figure("Traffic of the calls written by hand", "list", rows, "");
}

std::string html_table(const std::string& title, const std::vector<std::vector<std::string>>& rows) {
  constexpr size_t kShownRows = 300;
  if (rows.size() < 2) return "";
  std::string html = fmt::format("<h3>{}</h3><table class=list>", escape_markup(title));
  for (size_t index = 0; index < std::min(rows.size(), kShownRows); ++index) {
    html += "\n<tr>";
    for (const std::string& cell : rows[index]) html += (index == 0 ? "<th>" : "<td>") + escape_markup(cell);
  }
  html += "</table>";
  return rows.size() > kShownRows ? fmt::format("{}<small>and {} more</small>", html, rows.size() - kShownRows) : html;
}

}  // namespace shardsim
