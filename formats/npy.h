// NumPy's files: an array in a .npy, or several in a .npz.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "weft/formats/mapped_file.h"
#include "weft/formats/zip.h"
#include "weft/memory/tensor.h"

namespace weft {

inline constexpr std::string_view npy_magic = "\x93NUMPY";

struct NpyHeader {
  /// From the first bytes of a .npy. Arrays of objects, of records and of big-endian numbers are refused.
  explicit NpyHeader(std::string_view bytes);

  char kind = 0;     ///< NumPy's letter: `f`, `i`, `u`, `b`, or `S` and `U` for text.
  int64_t size = 0;  ///< Of an element: bytes, or characters of text.
  bool fortran_order = false;
  Shape shape;
  size_t start = 0;  ///< Of the elements.
};

/// Whether `path` is named as a .npy, a .npz, or one array of that: `data.npz:name`.
bool is_array_file(const std::filesystem::path& path);

/// Whether it is named as a whole .npz.
bool may_hold_several_arrays(const std::filesystem::path& path);

/// Reads each array only when it is asked for. Its errors do not name the file.
class ArrayFile {
 public:
  /// With `data.npz:name`, it holds that array alone. The array of a .npy has the name "". Up to `threads` verify
  /// a checksum, or with 0 one for each CPU.
  explicit ArrayFile(const std::filesystem::path& path, int threads = 0);

  std::vector<std::string> names() const;
  bool contains(const std::string& name) const { return entries_.contains(name); }

  /// It may be a read-only, strided or unaligned view of the file, which it keeps alive.
  Tensor at(const std::string& name) const;
  /// An array that is one ASCII word.
  std::string word(const std::string& name) const;

 private:
  /// The bytes of one .npy, which in an archive must match their checksum.
  Tensor content(const std::string& name) const;

  std::shared_ptr<const MappedFile> file_;
  std::map<std::string, ZipEntry> entries_;
  int threads_;
};

}  // namespace weft
