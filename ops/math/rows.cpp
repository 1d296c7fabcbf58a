#include "ops/math/rows.hpp"

#include <limits>

#include "ops/math/vector_math.hpp"
#include "tensor/loop.hpp"

namespace shardsim::ops::math {
namespace {

// Element i goes to lane i % kLanes, however wide the machine's vectors are.
constexpr int64_t kLanes = 16;
// Longer sums are halved, so that rounding grows with the logarithm of the length.
constexpr int64_t kLongestPlainSum = 4096;

/// Folds `term(element)` with `combine`, from `identity`.
template <class Total, class T, class Term, class Combine>
SHARDSIM_VECTORISED Total fold(const T* row, int64_t length, Total identity, Term term, Combine combine) {
  Total total = identity;
  int64_t done = 0;
  if (length >= kLanes) {
    Total lanes[kLanes];
    for (Total& lane : lanes) lane = identity;
    for (; done + kLanes <= length; done += kLanes) {
#pragma omp simd
      for (int64_t lane = 0; lane < kLanes; ++lane) lanes[lane] = combine(lanes[lane], term(row[done + lane]));
    }
    for (const Total lane : lanes) total = combine(total, lane);
  }
  for (; done < length; ++done) total = combine(total, term(row[done]));
  return total;
}

template <class Total, class T, class Term>
Total add_up(const T* row, int64_t length, Term term) {
  if (length <= kLongestPlainSum) return fold(row, length, Total{0}, term, [](Total a, Total b) { return a + b; });
  const int64_t half = length / 2;
  return add_up<Total>(row, half, term) + add_up<Total>(row + half, length - half, term);
}

constexpr auto kItself = [](auto x) { return x; };

template <class T>
double squares(const T* row, int64_t length, double centre) {
  return add_up<double>(row, length, [centre](double x) { return (x - centre) * (x - centre); });
}

template <class T>
T highest(const T* row, int64_t length) {
  using Limits = std::numeric_limits<T>;
  const T identity = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  return fold(row, length, identity, kItself, [](T a, T b) { return larger(a, b); });
}

template <class T>
T lowest(const T* row, int64_t length) {
  using Limits = std::numeric_limits<T>;
  const T identity = Limits::has_infinity ? Limits::infinity() : Limits::max();
  return fold(row, length, identity, kItself, [](T a, T b) { return smaller(a, b); });
}

template <class T>
SHARDSIM_VECTORISED void shifted_exp(T* out, const T* row, int64_t length, T shift) {
#pragma omp simd
  for (int64_t i = 0; i < length; ++i) out[i] = exp_of(row[i] - shift);
}

template <class Total, class T>
SHARDSIM_VECTORISED void add_each(Total* totals, const T* row, int64_t length) {
#pragma omp simd
  for (int64_t i = 0; i < length; ++i) totals[i] += static_cast<Total>(row[i]);
}

}  // namespace

double row_sum(const float* row, int64_t length) { return add_up<double>(row, length, kItself); }
double row_sum(const double* row, int64_t length) { return add_up<double>(row, length, kItself); }
int64_t row_sum(const int64_t* row, int64_t length) {
  return static_cast<int64_t>(add_up<uint64_t>(row, length, kItself));
}

double row_squares(const float* row, int64_t length, double centre) { return squares(row, length, centre); }
double row_squares(const double* row, int64_t length, double centre) { return squares(row, length, centre); }

float row_max(const float* row, int64_t length) { return highest(row, length); }
double row_max(const double* row, int64_t length) { return highest(row, length); }
int64_t row_max(const int64_t* row, int64_t length) { return highest(row, length); }
float row_min(const float* row, int64_t length) { return lowest(row, length); }
double row_min(const double* row, int64_t length) { return lowest(row, length); }
int64_t row_min(const int64_t* row, int64_t length) { return lowest(row, length); }

void row_exp(float* out, const float* row, int64_t length, float shift) { shifted_exp(out, row, length, shift); }
void row_exp(double* out, const double* row, int64_t length, double shift) { shifted_exp(out, row, length, shift); }

void add_row(double* totals, const float* row, int64_t length) { add_each(totals, row, length); }
void add_row(double* totals, const double* row, int64_t length) { add_each(totals, row, length); }
void add_row(int64_t* totals, const int64_t* row, int64_t length) {
  add_each(reinterpret_cast<uint64_t*>(totals), row, length);
}

}  // namespace shardsim::ops::math
