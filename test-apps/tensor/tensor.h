// A small library of matrices on the GPU, whose ownership rules are easy to get wrong.
#pragma once
#include <cstddef>

namespace tensor {

// A dense tensor has rows * columns values. A sparse one has a value and a position for each entry.
struct Tensor {
  int rows, columns;
  int entries;
  float* values;
  long* positions;

  bool is_sparse() const { return positions != nullptr; }
};

enum class Assembly { copy, borrow };

// These results own their memory, and must be released.
Tensor dense(int rows, int columns);
Tensor sparse(int rows, int columns, int entries);
Tensor clone(const Tensor& source);

// A view of a dense tensor, which must not be released; a new tensor for a sparse one, which must.
Tensor reshape(const Tensor& source, int rows, int columns);

// A view of some rows of a dense tensor.
Tensor slice(const Tensor& source, int first_row, int rows);

// A sparse tensor from the caller's buffers. A copy must be released, and a borrower must not.
Tensor assemble(int rows, int columns, int entries, float* values, long* positions, Assembly mode);

void release(const Tensor& owner);

}  // namespace tensor
