// The records of a data set, in any order.
#pragma once

#include <functional>

#include "weft/formats/records.h"
#include "weft/formats/spool.h"

namespace weft {

/// A file of records, a folder with a subfolder of images for each label, or the source side of two aligned files.
struct DataSource {
  std::filesystem::path path;
  std::filesystem::path target;  ///< If set, line N of it is the target of line N of `path`.
};

/// Reads its source once, and keeps 8 bytes of memory for each record. Any number of threads may then use it.
class RecordSet {
 public:
  /// `visit` sees each record as it is read, bad ones too, and may throw to stop.
  RecordSet(const DataSource& source, const RecordSchema& schema, const std::function<void(const Record&)>& visit);

  int64_t size() const { return std::ssize(ends_) - 1; }
  Record at(int64_t index) const;

 private:
  Spool spool_;
  std::vector<int64_t> ends_{0};
};

}  // namespace weft
