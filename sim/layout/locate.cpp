// The search for sites.

#include <algorithm>
#include <functional>
#include <numeric>

#include "sim/layout/sites.hpp"

namespace shardsim {
namespace {

/// `blocks` ranges of `length`, each `period` after the last. Indices past `size` are padding.
Shape ranges(int64_t start, int64_t length, int64_t blocks, int64_t period, int64_t size) {
  Shape indices;
  indices.reserve(static_cast<size_t>(length * blocks));
  for (int64_t block = 0; block < blocks; ++block) {
    const int64_t first = start + block * period;
    for (int64_t i = first; i < first + length; ++i) indices.push_back(i < size ? i : kPadding);
  }
  return indices;
}

/// Offers the usual ways to keep `kept` of `size` indices, from `start` on, until one is taken.
template <class Take>
bool any_cut(int64_t size, int64_t kept, int64_t start, const Take& take) {
  if (kept == size) return take(ranges(0, size, 1, 0, size));
  if (start + kept <= size && take(ranges(start, kept, 1, 0, size))) return true;
  const int64_t common = std::gcd(size, kept);
  for (int64_t blocks = 2; kept < size && blocks <= common; ++blocks) {
    if (common % blocks != 0) continue;
    const int64_t length = kept / blocks;
    if (start + length <= size / blocks && take(ranges(start, length, blocks, size / blocks, size))) return true;
  }
  const int64_t half = kept / 2;
  if (kept % 2 == 0 && start % half == 0 && 2 * start + kept < size &&
      take(ranges(start, half, 2, size - half - 2 * start, size)))
    return true;
  return start + kept > size && start % kept == 0 && take(ranges(start, kept, 1, 0, size));
}

Shape as_rows(const Shape& shape) { return {element_count(shape) / shape.back(), shape.back()}; }

class Locator {
 public:
  Locator(const Wanted& wanted, bool any_order)
      : wanted_(wanted),
        any_order_(any_order),
        taken_(static_cast<size_t>(wanted.numel())),
        free_(wanted.numel()),
        spare_work_((int64_t{1} << 25) + 16 * wanted.numel()) {}

  std::optional<PieceSite> locate(const Tensor& piece) {
    if (!piece.defined()) return std::nullopt;
    if (piece.numel() == 0) return PieceSite{{wanted_.numel()}, {Shape()}};
    if (wanted_.numel() == 0) return std::nullopt;
    values_ = piece.to_doubles();
    work_left_ = spare_work_ + 64 * piece.numel() + 4096;
    const bool found = search(piece.shape());
    spare_work_ = std::clamp<int64_t>(work_left_, 0, spare_work_);
    if (!found) return std::nullopt;
    site_.all([&](int64_t, int64_t position) {
      free_ -= taken_[position] == 0 ? 1 : 0;
      taken_[position] = 1;
      return true;
    });
    return site_;
  }

 private:
  bool search(const Shape& shape) {
    const Shape& whole = wanted_.shape();
    const bool same_dims = shape.size() == whole.size();
    if (same_dims && search_cuts(whole, shape)) return true;
    const bool has_rows = shape.size() > 1 && whole.size() > 1;
    if (!same_dims && has_rows && search_cuts(as_rows(whole), as_rows(shape))) return true;
    if (!same_dims && search_cuts({wanted_.numel()}, {std::ssize(values_)})) return true;
    if (!any_order_) return false;
    for (size_t dim = 0; same_dims && dim < whole.size(); ++dim) {
      if (search_slices(whole, shape, dim)) return true;
    }
    return has_rows && (!same_dims || whole.size() > 2) && search_slices(as_rows(whole), as_rows(shape), 0);
  }

  bool site_fits() {
    return site_.all([&](int64_t i, int64_t position) { return --work_left_, wanted_.admits(position, values_[i]); });
  }

  /// Looks for the piece's first element wherever a cut may start, and from there for the rest.
  bool search_cuts(const Shape& view, const Shape& shape) {
    int64_t starts = 1;
    for (size_t dim = 0; dim < view.size(); ++dim) starts *= shape[dim] < view[dim] ? view[dim] : 1;
    site_ = {view, std::vector<Shape>(view.size())};
    Shape start(view.size());
    for (const bool only_free : {true, false}) {
      if (only_free && free_ == 0) continue;
      for (int64_t i = 0; i < starts && --work_left_ > 0; ++i) {
        // Pieces mostly come in order, so the next one starts a little after the last.
        const int64_t candidate = (i + last_start_) % starts;
        int64_t position = 0;
        for (int64_t dim = std::ssize(view), rest = candidate, stride = 1; dim-- > 0; stride *= view[dim]) {
          const int64_t choices = shape[dim] < view[dim] ? view[dim] : 1;
          start[dim] = rest % choices;
          rest /= choices;
          position += start[dim] * stride;
        }
        if ((taken_[position] == 0) != only_free || !wanted_.admits(position, values_[0])) continue;
        if (!complete(shape, start, position, 0)) continue;
        last_start_ = candidate;
        return true;
      }
    }
    return false;
  }

  /// Chooses the cuts from `dim` on, each by the line of elements that runs along its dim from the first element.
  bool complete(const Shape& shape, const Shape& start, int64_t first, size_t dim) {
    if (dim == shape.size()) return site_fits();
    int64_t stride_in_piece = 1;
    int64_t stride_in_whole = 1;
    for (size_t inner = dim + 1; inner < shape.size(); ++inner) {
      stride_in_piece *= shape[inner];
      stride_in_whole *= site_.view[inner];
    }
    return any_cut(site_.view[dim], shape[dim], start[dim], [&](Shape indices) {
      work_left_ -= shape[dim];
      for (int64_t i = 1; i < shape[dim] && indices[i] != kPadding; ++i) {
        if (!wanted_.admits(first + (indices[i] - start[dim]) * stride_in_whole, values_[i * stride_in_piece]))
          return false;
      }
      // Padding that outweighs the rest would let nearly anything fit.
      if (shape[dim] > 2 * site_.view[dim]) return false;
      site_.indices[dim] = std::move(indices);
      return work_left_ > 0 && complete(shape, start, first, dim + 1);
    });
  }

  /// Finds each slice along `dim` by itself.
  bool search_slices(const Shape& view, const Shape& shape, size_t dim) {
    int64_t outer = 1;
    int64_t inner = 1;
    for (size_t other = 0; other < view.size(); ++other) {
      if (other == dim) continue;
      if (shape[other] != view[other]) return false;
      (other < dim ? outer : inner) *= view[other];
    }
    const auto every = [&](int64_t slice, int64_t index, const auto& holds) {
      for (int64_t i = 0; i < outer; ++i) {
        for (int64_t j = 0; j < inner; ++j) {
          --work_left_;
          if (!holds((i * view[dim] + index) * inner + j, values_[(i * shape[dim] + slice) * inner + j])) return false;
        }
      }
      return true;
    };
    const auto admitted = [&](int64_t position, double value) { return wanted_.admits(position, value); };
    std::vector<char> used(static_cast<size_t>(view[dim]));
    int64_t unused = 0;
    for (int64_t index = 0; index < view[dim]; ++index) {
      used[index] = taken_[index * inner];
      unused += used[index] == 0 ? 1 : 0;
    }
    work_left_ -= view[dim];

    Shape indices;
    for (int64_t slice = 0, next = 0; slice < shape[dim]; ++slice) {
      int64_t found = kPadding;
      for (int64_t i = 0; i < view[dim] && work_left_ > 0; ++i) {
        const int64_t index = (next + i) % view[dim];
        if ((found != kPadding && used[index] != 0) || !every(slice, index, admitted)) continue;
        found = index;
        if (used[index] == 0 || unused == 0) break;
      }
      if (found == kPadding && !every(slice, 0, [](int64_t, double value) { return value == 0; })) return false;
      indices.push_back(found);
      if (found == kPadding) continue;
      unused -= used[found] == 0 ? 1 : 0;
      used[found] = 1;
      next = found + 1;
    }
    site_ = PieceSite::all_of(view);
    site_.indices[dim] = std::move(indices);
    return true;
  }

  const Wanted& wanted_;
  bool any_order_;
  /// For each element, whether a piece has it.
  std::vector<char> taken_;
  int64_t free_;
  /// Work that all pieces share, besides what each may do for its own size.
  int64_t spare_work_;
  int64_t work_left_ = 0;
  int64_t last_start_ = 0;
  std::vector<double> values_;
  PieceSite site_;
};

/// Undefined if the members differ in shape.
Tensor add_up(const Tensors& pieces, const std::vector<int>& group, bool averaged) {
  const Shape& shape = pieces.at(group.at(0)).shape();
  std::vector<double> sum(static_cast<size_t>(element_count(shape)));
  for (const int member : group) {
    if (pieces.at(member).shape() != shape) return {};
    const std::vector<double> term = pieces[member].to_doubles();
    std::transform(sum.begin(), sum.end(), term.begin(), sum.begin(), std::plus<>());
  }
  for (double& value : sum) value /= averaged ? static_cast<double>(group.size()) : 1;
  return Tensor::of(shape, sum, DType::float64);
}

}  // namespace

Sites locate_pieces(const Wanted& wanted, const Tensors& pieces, bool any_order) {
  Locator locator(wanted, any_order);
  Sites sites;
  for (const Tensor& piece : pieces) sites.push_back(locator.locate(piece));
  return sites;
}

std::optional<Summed> locate_sums(const Wanted& wanted, const Tensors& pieces, const std::vector<Grouping>& groupings) {
  for (int grouping = 0; grouping < std::ssize(groupings); ++grouping) {
    for (const bool averaged : {false, true}) {
      Locator locator(wanted, false);
      Summed summed{Sites(pieces.size()), grouping, averaged};
      const auto place = [&](const std::vector<int>& group) {
        const std::optional<PieceSite> site = locator.locate(add_up(pieces, group, averaged));
        for (const int member : group) summed.sites[member] = site;
        return site.has_value();
      };
      const Grouping& groups = groupings[grouping];
      if (std::all_of(groups.begin(), groups.end(), place) && covers(summed.sites, wanted.numel())) return summed;
    }
  }
  return std::nullopt;
}

}  // namespace shardsim
