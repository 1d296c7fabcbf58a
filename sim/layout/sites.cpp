#include "sim/layout/sites.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "tensor/error.hpp"

namespace shardsim {
namespace {

/// How one dim is cut, as a placement on it and perhaps a word.
std::string describe_cut(const Shape& indices, int64_t size, size_t dim) {
  const auto end = std::find(indices.begin(), indices.end(), kPadding);
  Shape starts;
  for (auto index = indices.begin(); index != end; ++index) {
    if (index == indices.begin() || *index != index[-1] + 1) starts.push_back(*index);
  }
  const int64_t blocks = std::ssize(starts);
  if (blocks <= 1) return fmt::format(fmt::runtime(end == indices.end() ? "S({})" : "S({}) padded"), dim);
  const auto uneven = [&](int64_t a, int64_t b) { return (b - a) * blocks != size; };
  if (std::adjacent_find(starts.begin(), starts.end(), uneven) == starts.end())
    return fmt::format("_S({}, {})", dim, blocks);
  if (blocks == 2 && starts[0] + end[-1] == size - 1) return fmt::format("S({}) zigzag", dim);
  return fmt::format("S({}) {}", dim, std::is_sorted(indices.begin(), end) ? "in blocks" : "reordered");
}

}  // namespace

PieceSite PieceSite::all_of(const Shape& shape) {
  PieceSite site{shape, {}};
  for (const int64_t size : shape) {
    Shape& indices = site.indices.emplace_back(size);
    std::iota(indices.begin(), indices.end(), int64_t{0});
  }
  return site;
}

int64_t PieceSite::numel() const {
  int64_t count = 1;
  for (const Shape& held : indices) count *= std::ssize(held);
  return count;
}

bool PieceSite::is_all(int64_t count) const {
  const auto counts_up = [](const Shape& held, int64_t size) {
    return std::ranges::equal(held, std::views::iota(int64_t{0}, size));
  };
  return numel() == count && std::ranges::equal(indices, view, counts_up);
}

bool covers(const Sites& sites, int64_t numel) {
  for (const std::optional<PieceSite>& site : sites) {
    if (site && element_count(site->view) != numel)
      reject("a site in {} is none in {} elements", to_string(site->view), numel);
  }
  if (std::any_of(sites.begin(), sites.end(), [&](const auto& site) { return site && site->is_all(numel); }))
    return true;
  std::vector<char> taken(static_cast<size_t>(numel));
  int64_t left = numel;
  for (const std::optional<PieceSite>& site : sites) {
    if (!site || left == 0) continue;
    site->all([&](int64_t, int64_t position) {
      left -= taken[position] == 0 ? 1 : 0;
      taken[position] = 1;
      return true;
    });
  }
  return left == 0;
}

void check_site(const PieceSite& site, const Tensor& piece, int64_t numel) {
  if (site.numel() != piece.numel() || element_count(site.view) != numel)
    reject("{} has no site of {} elements in {}", describe(piece), site.numel(), to_string(site.view));
}

Tensor overlay(const Tensor& whole, const Tensors& pieces, const Sites& sites) {
  const Tensor result = whole.clone();
  const int64_t size = item_size(whole.dtype());
  for (size_t i = 0; i < pieces.size(); ++i) {
    if (!sites.at(i)) continue;
    check_site(*sites[i], pieces[i], whole.numel());
    const Tensor piece = pieces[i].dense(whole.dtype());
    const std::byte* from = piece.data();
    std::byte* to = result.data();
    if (sites[i]->is_all(whole.numel())) {
      std::copy_n(from, piece.bytes(), to);
      continue;
    }
    sites[i]->all([&](int64_t in_piece, int64_t in_whole) {
      std::copy_n(from + in_piece * size, size, to + in_whole * size);
      return true;
    });
  }
  return result;
}

std::string describe_sites(const Sites& sites, const Shape& whole) {
  std::vector<std::string> cuts(whole.size());
  for (const std::optional<PieceSite>& site : sites) {
    if (!site || site->numel() == 0) continue;
    if (site->view != whole) return site->view.size() == 1 ? "flat" : "rows";
    const PieceSite all = PieceSite::all_of(whole);
    for (size_t dim = 0; dim < whole.size(); ++dim) {
      if (site->indices[dim] == all.indices[dim]) continue;
      // The longest words say the most: the middle piece of a zigzag looks like a plain range.
      std::string cut = describe_cut(site->indices[dim], whole[dim], dim);
      if (cut.size() > cuts[dim].size()) cuts[dim] = std::move(cut);
    }
  }
  std::string text;
  for (const std::string& cut : cuts) text += cut.empty() || text.empty() ? cut : " " + cut;
  return text.empty() ? "R" : text;
}

}  // namespace shardsim
