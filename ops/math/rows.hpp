#pragma once

#include <cstdint>

// Vectorised work on one contiguous row. The order of operations depends on the length alone.
namespace shardsim::ops::math {

/// Floats add up in double precision, and integers wrap.
double row_sum(const float* row, int64_t length);
double row_sum(const double* row, int64_t length);
int64_t row_sum(const int64_t* row, int64_t length);

/// The sum of (element - centre)^2.
double row_squares(const float* row, int64_t length, double centre = 0);
double row_squares(const double* row, int64_t length, double centre = 0);

/// NaN if any element is. An empty row gives the value that loses to every other.
float row_max(const float* row, int64_t length);
double row_max(const double* row, int64_t length);
int64_t row_max(const int64_t* row, int64_t length);
float row_min(const float* row, int64_t length);
double row_min(const double* row, int64_t length);
int64_t row_min(const int64_t* row, int64_t length);

/// Writes exp(element - shift) to `out`, which may be `row` itself.
void row_exp(float* out, const float* row, int64_t length, float shift);
void row_exp(double* out, const double* row, int64_t length, double shift);

/// Adds each element to its entry of `totals`.
void add_row(double* totals, const float* row, int64_t length);
void add_row(double* totals, const double* row, int64_t length);
void add_row(int64_t* totals, const int64_t* row, int64_t length);

}  // namespace shardsim::ops::math
