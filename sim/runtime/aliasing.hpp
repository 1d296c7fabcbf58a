#pragma once

#include "sim/runtime/executor.hpp"

namespace shardsim {

/// Makes `tensor` a view, which from now on sees the writes to its base and that base's other views.
void attach_view(DistributedTensor& tensor, DistributedTensor::View view);

/// Makes a stale view anew from its base, moving data again where making it did.
void refresh(Executor& executor, DistributedTensor& tensor);

/// Whether a view may show an element of its base twice though its strides do not, as a flattened `expand` does.
bool hides_repeats(const DistributedTensor& tensor);

/// Gives `target` the pieces of `value`, which lies as it does. If it is a view, its base takes them too.
void write(Executor& executor, DistributedTensor& target, const DistributedTensor& value);

}  // namespace shardsim
