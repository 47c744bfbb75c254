// Tensors that share their bytes with Python's arrays.
#pragma once

#include <nanobind/nanobind.h>

#include "weft/formats/safetensors.h"
#include "weft/runtime/cuda.h"

namespace weft::python {

namespace nb = nanobind;

enum class Access { read, write };

/// Whether it speaks DLPack or the buffer protocol.
bool is_array(nb::handle value);

/// A tensor that keeps `array` alive. What its owner has queued for it on a GPU comes before any work that is then
/// queued on `stream`; with no stream, this waits for it.
Tensor borrow(nb::handle array, Access access = Access::read, cuda::Stream stream = nullptr);

/// A NumPy array that keeps `tensor` alive; for bf16 or a GPU's memory, an object for any library's `from_dlpack`.
nb::object lend(const Tensor& tensor, Access access = Access::write);
nb::dict lend(const Tensors& tensors, Access access = Access::write);

}  // namespace weft::python
