#include "ops/math/gemm.hpp"

#include <cblas.h>

#include <algorithm>
#include <limits>
#include <mutex>
#include <type_traits>

#include "tensor/layout.hpp"
#include "tensor/loop.hpp"
#include "tensor/parallel.hpp"

namespace shardsim::ops::math {
namespace {

// Up to this many multiplications, a plain loop is done before OpenBLAS has packed its operands.
constexpr int64_t kTinyProduct = 512;
// A thread's tile has at least this many multiplications, and this many rows or columns.
constexpr int64_t kTileProduct = int64_t{1} << 26;
constexpr int64_t kTileSide = 256;

/// One matrix of a batch. Steps count elements.
template <class T>
struct Matrix {
  T* data;
  int64_t rows;
  int64_t columns;
  int64_t row_step;
  int64_t column_step;

  Matrix(const Tensor& batch, int64_t index)
      : data(batch.data<T>() + (batch.ndim() == 3 ? index * batch.strides()[0] : 0)),
        rows(batch.shape().rbegin()[1]),
        columns(batch.shape().back()),
        row_step(batch.strides().rbegin()[1]),
        column_step(batch.strides().back()) {}

  void keep_rows(IndexRange range) {
    data += range.start * row_step;
    rows = range.length;
  }
  void keep_columns(IndexRange range) {
    data += range.start * column_step;
    columns = range.length;
  }
};

/// How BLAS reads a matrix where it lies. A zero `leading` means that it cannot.
struct BlasForm {
  CBLAS_TRANSPOSE transpose = CblasNoTrans;
  int64_t leading = 0;
};

template <class T>
BlasForm blas_form(const Matrix<T>& m) {
  if ((m.column_step == 1 || m.columns == 1) && (m.rows == 1 || m.row_step >= m.columns)) {
    return {CblasNoTrans, m.rows == 1 ? m.columns : m.row_step};
  }
  if ((m.row_step == 1 || m.rows == 1) && m.column_step >= m.rows) return {CblasTrans, m.column_step};
  return {};
}

/// Keeps OpenBLAS on the calling thread, since its own threads would change the order of sums.
/// Its serial build hands out work buffers without a lock, so there the callers take turns.
std::unique_lock<std::mutex> enter_blas() {
  static const bool serial_build = [] {
    // Setting it anew would start again the threads that `tune_process` ended.
    if (openblas_get_num_threads() != 1) openblas_set_num_threads(1);
    return openblas_get_parallel() == OPENBLAS_SEQUENTIAL;
  }();
  static std::mutex turn;
  return serial_build ? std::unique_lock(turn) : std::unique_lock<std::mutex>();
}

template <class T>
void blas_product(const Matrix<T>& a, const Matrix<T>& b, const Matrix<T>& out) {
  const auto narrow = [](int64_t size) { return static_cast<blasint>(size); };
  const auto multiply = [&](auto gemm) {
    const BlasForm left = blas_form(a);
    const BlasForm right = blas_form(b);
    const auto turn = enter_blas();
    gemm(CblasRowMajor, left.transpose, right.transpose, narrow(out.rows), narrow(out.columns), narrow(a.columns), 1,
         a.data, narrow(left.leading), b.data, narrow(right.leading), 0, out.data, narrow(out.row_step));
  };
  if constexpr (std::is_same_v<T, float>) {
    multiply(cblas_sgemm);
  } else {
    multiply(cblas_dgemm);
  }
}

template <class T>
void plain_product(const Matrix<T>& a, const Matrix<T>& b, const Matrix<T>& out) {
  using Total = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
  for (int64_t i = 0; i < out.rows; ++i) {
    for (int64_t j = 0; j < out.columns; ++j) {
      const T* left = a.data + i * a.row_step;
      const T* right = b.data + j * b.column_step;
      Total total = 0;
      for (int64_t k = 0; k < a.columns; ++k) {
        total += static_cast<Total>(left[k * a.column_step]) * static_cast<Total>(right[k * b.row_step]);
      }
      out.data[i * out.row_step + j] = static_cast<T>(total);
    }
  }
}

/// The tensor itself if BLAS can read it, else a contiguous copy.
template <class T>
Tensor readable_by_blas(const Tensor& batch) {
  const int64_t leading = blas_form(Matrix<T>(batch, 0)).leading;
  return leading > 0 && leading <= std::numeric_limits<blasint>::max() ? batch : batch.clone();
}

/// Cuts the longer side of each result into tiles. They follow from the shapes alone, as the bits must.
template <class T>
void tiled_products(const Tensor& left, const Tensor& right, const Tensor& out, int64_t batches, int64_t work) {
  const bool by_rows = out.size(-2) >= out.size(-1);
  const int64_t side = out.size(by_rows ? -2 : -1);
  const int64_t tiles = std::clamp<int64_t>(std::min(work / kTileProduct, side / kTileSide), 1, 4);
  parallel_for(batches * tiles, left.numel() + right.numel() + out.numel(), [&](int64_t task) {
    Matrix<T> a(left, task / tiles);
    Matrix<T> b(right, task / tiles);
    Matrix<T> c(out, task / tiles);
    const IndexRange range = chunk(side, tiles, task % tiles);
    if (by_rows) {
      a.keep_rows(range);
      c.keep_rows(range);
    } else {
      b.keep_columns(range);
      c.keep_columns(range);
    }
    blas_product(a, b, c);
  });
}

template <class T>
void multiply(const Tensor& left, const Tensor& right, const Tensor& out) {
  const int64_t batches = out.ndim() == 3 ? out.size(0) : 1;
  if constexpr (std::is_floating_point_v<T>) {
    const int64_t work = out.numel() / batches * left.size(-1);
    const bool fits = std::max({out.size(-2), out.size(-1), left.size(-1)}) <= std::numeric_limits<blasint>::max();
    if (work > kTinyProduct && fits) {
      tiled_products<T>(readable_by_blas<T>(left), readable_by_blas<T>(right), out, batches, work);
      return;
    }
  }
  for (int64_t i = 0; i < batches; ++i) plain_product(Matrix<T>(left, i), Matrix<T>(right, i), Matrix<T>(out, i));
}

}  // namespace

Tensor matrix_product(const Tensor& left, const Tensor& right) {
  const DType dtype = compute_dtype(left.dtype());
  Shape shape = left.shape();
  shape.back() = right.shape().back();
  if (left.numel() == 0 || right.numel() == 0) return Tensor::zeros(shape, dtype);
  Tensor out = Tensor::uninitialised(shape, dtype);
  with_compute_type(dtype, [&]<class T>(T /*zero*/) {
    if (left.dtype() == dtype && right.dtype() == dtype) return multiply<T>(left, right, out);
    multiply<T>(left.to(dtype), right.to(dtype), out);
  });
  return out;
}

}  // namespace shardsim::ops::math
