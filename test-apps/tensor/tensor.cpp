#include "tensor/tensor.h"

#include "common/app.h"

namespace tensor {

// Device memory, filled from `source` if there is one.
static void* allocate(size_t bytes, const void* source) {
  void* memory = nullptr;
  MUST(hipMalloc(&memory, bytes));
  if (source) MUST(hipMemcpy(memory, source, bytes, hipMemcpyDeviceToDevice));
  return memory;
}

Tensor dense(int rows, int columns) {
  Tensor result{rows, columns, rows * columns, nullptr, nullptr};
  result.values = static_cast<float*>(allocate(result.entries * sizeof(float), nullptr));
  return result;
}

Tensor sparse(int rows, int columns, int entries) {
  Tensor result{rows, columns, entries, nullptr, nullptr};
  result.values = static_cast<float*>(allocate(entries * sizeof(float), nullptr));
  result.positions = static_cast<long*>(allocate(entries * sizeof(long), nullptr));
  return result;
}

Tensor clone(const Tensor& source) {
  Tensor result = source;
  result.values = static_cast<float*>(allocate(source.entries * sizeof(float), source.values));
  if (!source.is_sparse()) return result;
  result.positions = static_cast<long*>(allocate(source.entries * sizeof(long), source.positions));
  return result;
}

Tensor reshape(const Tensor& source, int rows, int columns) {
  REQUIRE(rows * columns == source.rows * source.columns);
  Tensor result{rows, columns, source.entries, source.values, source.positions};
  if (!source.is_sparse()) return result;
  result.values = static_cast<float*>(allocate(source.entries * sizeof(float), source.values));
  result.positions = static_cast<long*>(allocate(source.entries * sizeof(long), source.positions));
  return result;
}

Tensor slice(const Tensor& source, int first_row, int rows) {
  REQUIRE(!source.is_sparse() && first_row + rows <= source.rows);
  return {rows, source.columns, rows * source.columns, source.values + first_row * source.columns, nullptr};
}

Tensor assemble(int rows, int columns, int entries, float* values, long* positions, Assembly mode) {
  Tensor result{rows, columns, entries, values, positions};
  if (mode == Assembly::borrow) return result;
  result.values = static_cast<float*>(allocate(entries * sizeof(float), values));
  result.positions = static_cast<long*>(allocate(entries * sizeof(long), positions));
  return result;
}

// Like most destructors, this has nowhere to report an error.
void release(const Tensor& owner) {
  static_cast<void>(hipFree(owner.values));
  if (owner.is_sparse()) static_cast<void>(hipFree(owner.positions));
}

}  // namespace tensor
