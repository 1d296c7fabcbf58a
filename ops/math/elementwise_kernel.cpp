#include "ops/math/elementwise_kernel.hpp"

#include <algorithm>
#include <complex>

#include "tensor/element.hpp"
#include "tensor/parallel.hpp"

namespace shardsim::ops::math {
namespace {

// Blocks of all inputs fit in the first-level cache together.
constexpr int64_t kBlock = 512;
// A thread is given at least this many elements.
constexpr int64_t kTile = int64_t{1} << 16;

int promoted_count(const Elementwise& op, const Call& call) {
  if (op.promoted > 0) return op.promoted;
  int count = 0;
  for (const Parameter& argument : call.op().schema.arguments) {
    if (argument.type != Parameter::Type::tensor) break;
    ++count;
  }
  return count;
}

/// Refuses arguments that the op does not take.
DType promoted_dtype(const Elementwise& op, const Call& call) {
  static const std::vector<Arg> kLeading[kMaxInputs + 1] = {{}, {Arg(0)}, {0, 1}, {0, 1, 2}, {0, 1, 2, 3}};
  DType dtype = result_type(call, kLeading[promoted_count(op, call)]);
  if (op.types == Types::to_float && !is_floating(real_dtype(dtype))) dtype = DType::float32;
  check_types(op.types, dtype);
  if (op.check != nullptr) op.check(call, dtype);
  return dtype;
}

DType result_dtype(const Elementwise& op, DType promoted) {
  if (op.types == Types::to_bool) return DType::boolean;
  return op.real_result ? real_dtype(promoted) : promoted;
}

/// A tensor's own shape where that serves, and else `made`.
const Shape& result_shape(const Call& call, Shape& made) {
  const Shape* shape = &made;
  for (const Tensor& tensor : call.tensors()) {
    if (shape->empty()) {
      shape = &tensor.shape();
    } else if (tensor.ndim() > 0 && tensor.shape() != *shape) {
      shape = &(made = broadcast_shapes(*shape, tensor.shape()));
    }
  }
  return *shape;
}

/// A formula's loop with its inputs.
struct Work {
  BlockLoop loop = nullptr;
  /// The type that the loop computes in.
  DType dtype = DType::float32;
  /// Of complex numbers, a real result is the real part of what the loop gives.
  DType result_dtype = DType::float32;
  /// The result, then the inputs that are tensors.
  Tensors tensors;
  struct Input {
    /// An index into `tensors`, or 0 for `number`.
    size_t tensor = 0;
    Scalar number;
  };
  Input inputs[kMaxInputs];
  size_t input_count = 0;
};

Work plan_work(const Elementwise& op, const Call& call) {
  const DType common = promoted_dtype(op, call);
  const Formula formula = op.choose != nullptr ? op.choose(call, common) : op.formula;
  Work work;
  work.dtype = is_floating(common) && formula.float32 == nullptr ? DType::float64 : compute_dtype(common);
  work.loop = work.dtype == DType::int64     ? formula.int64
              : work.dtype == DType::float32 ? formula.float32
                                             : formula.float64;
  work.result_dtype = result_dtype(op, common);
  if (is_complex(common)) {
    if (formula.complex128 == nullptr) refuse_complex(common);
    work.dtype = DType::complex128;
    work.loop = formula.complex128;
  }
  work.tensors.reserve(kMaxInputs + 1);
  Shape broadcast;
  work.tensors.push_back(
      Tensor::uninitialised(result_shape(call, broadcast), is_complex(common) ? common : work.result_dtype));

  const int promoted = promoted_count(op, call);
  const DType parameter_dtype = is_floating(common) ? compute_dtype(common) : common;
  for (int i = 0; i < static_cast<int>(call.arguments().size()); ++i) {
    const Value& value = call.arguments()[static_cast<size_t>(i)];
    const bool factor = op.precise_factor && i == 1;
    if (value.is_number()) {
      work.inputs[work.input_count++].number = value.number().cast(i >= promoted || factor ? parameter_dtype : common);
    } else if (value.is_tensor()) {
      const Tensor& tensor = call.tensors()[static_cast<size_t>(value.tensor().id)];
      const DType seen_as = factor && tensor.ndim() == 0 ? parameter_dtype : common;
      // A cast to a narrower type than the loop's may round or wrap, so it cannot be left to the blocks.
      const bool cast_first = seen_as != work.dtype && tensor.dtype() != DType::boolean;
      work.inputs[work.input_count++].tensor = work.tensors.size();
      work.tensors.push_back(cast_first ? tensor.to(seen_as) : tensor);
    }
  }
  return work;
}

template <class T>
SHARDSIM_VECTORISED void repeat_first(T* block, int64_t length) {
  const T first = block[0];
#pragma omp simd
  for (int64_t i = 0; i < length; ++i) block[i] = first;
}

/// Runs the loop over `tensors`: the work's own, or a tile of each.
template <class T>
void run_blocks(const Work& work, const Tensors& tensors) {
  constexpr auto kStep = static_cast<int64_t>(sizeof(T));
  alignas(32) T blocks[kMaxInputs][kBlock];
  alignas(32) T results[kBlock];
  const void* inputs[kMaxInputs] = {};
  for (size_t i = 0; i < work.input_count; ++i) {
    if (work.inputs[i].tensor != 0) continue;
    const Scalar& number = work.inputs[i].number;
    store_element(reinterpret_cast<std::byte*>(blocks[i]), work.dtype, number);
    repeat_first(blocks[i], std::min(kBlock, tensors[0].numel()));
    inputs[i] = blocks[i];
  }

  for_each_run(tensors, [&](const Run& run) {
    const auto in_place = [&](size_t t) { return tensors[t].dtype() == work.dtype && run.step[t] == kStep; };
    for (int64_t done = 0; done < run.length; done += kBlock) {
      const int64_t length = std::min(kBlock, run.length - done);
      for (size_t i = 0; i < work.input_count; ++i) {
        const size_t t = work.inputs[i].tensor;
        const bool repeats = run.step[t] == 0;
        if (t == 0 || (repeats && done > 0)) continue;
        const std::byte* from = run.data[t] + done * run.step[t];
        inputs[i] = from;
        if (in_place(t)) continue;
        convert_run(reinterpret_cast<std::byte*>(blocks[i]), work.dtype, kStep, from, tensors[t].dtype(), run.step[t],
                    repeats ? 1 : length);
        if (repeats) repeat_first(blocks[i], length);
        inputs[i] = blocks[i];
      }
      std::byte* to = run.data[0] + done * run.step[0];
      if (in_place(0)) {
        work.loop(to, inputs, length);
      } else {
        work.loop(results, inputs, length);
        convert_run(to, tensors[0].dtype(), run.step[0], reinterpret_cast<std::byte*>(results), work.dtype, kStep,
                    length);
      }
    }
  });
}

void run_tile(const Work& work, const Tensors& tensors) {
  if (is_complex(work.dtype)) return run_blocks<std::complex<double>>(work, tensors);
  with_compute_type(work.dtype, [&](auto zero) { run_blocks<decltype(zero)>(work, tensors); });
}

/// Cuts the outermost dim into tiles for the threads.
void run_in_tiles(const Work& work) {
  const Shape& shape = work.tensors[0].shape();
  const auto dim = std::find_if(shape.begin(), shape.end(), [](int64_t size) { return size > 1; }) - shape.begin();
  const int64_t size = work.tensors[0].size(dim);
  const int64_t count = std::min({size, work.tensors[0].numel() / kTile, int64_t{4} * thread_count()});
  parallel_for(count, [&](int64_t index) {
    const IndexRange range = chunk(size, count, index);
    if (range.length == 0) return;
    Tensors tile;
    for (const Tensor& tensor : work.tensors)
      tile.push_back(tensor.expand(shape).narrow(dim, range.start, range.length));
    run_tile(work, tile);
  });
}

}  // namespace

Tensor elementwise_meta(const Elementwise& op, const Call& call) {
  const DType common = promoted_dtype(op, call);
  Shape broadcast;
  const Shape& shape = result_shape(call, broadcast);
  if (op.contiguous) return Tensor::meta(shape, result_dtype(op, common));
  return Tensor::meta(shape, strides_following(shape, call.tensors()), result_dtype(op, common));
}

Tensor elementwise_result(const Elementwise& op, const Call& call) {
  Work work = plan_work(op, call);
  Tensor& result = work.tensors[0];
  if (result.numel() >= 2 * kTile) {
    run_in_tiles(work);
  } else if (result.numel() > 0) {
    run_tile(work, work.tensors);
  }
  return result.dtype() == work.result_dtype ? std::move(result)
                                             : as_real(result).select(-1, 0).dense(work.result_dtype);
}

}  // namespace shardsim::ops::math
