// Finds out how the process was launched. A lone one is its own sum.
#include "weft/runtime/ranks.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "weft/runtime/require.h"
#include "weft/runtime/transport.h"

namespace weft {
namespace {

/// The number in the first of these environment variables that is set, or 0.
long first_number(std::initializer_list<const char*> names) {
  for (const char* name : names)
    if (const char* text = std::getenv(name)) return std::strtol(text, nullptr, 10);
  return 0;
}

}  // namespace

std::optional<Ranks> Ranks::launched() {
  // Slurm sets SLURM_NTASKS for a whole batch script, but this one only for what `srun` starts.
  const long started = first_number({"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"});
  if (started <= 1) return first_number({"WEFT_FORCE_NCCL"}) ? std::optional(Ranks()) : std::nullopt;
  Ranks ranks;
  ranks.transport_ = within(fmt::format("this is one of {} processes", started), start_mpi);
  ranks.place_ = ranks.transport_->place();
  require(ranks.size() == started,
          "{} processes were started, but Open MPI has found {}; launch with its own mpirun, or with srun --mpi=pmix",
          started, ranks.size());
  return ranks;
}

std::vector<double> Ranks::gather(double value) const {
  std::vector<double> all(size(), value);
  if (transport_) transport_->gather(value, all);
  return all;
}

double Ranks::sum(double value) const {
  const std::vector<double> all = gather(value);
  return std::accumulate(all.begin(), all.end(), 0.0);
}

double Ranks::max(double value) const { return std::ranges::max(gather(value)); }

void Ranks::sum(std::span<float> values) const {
  if (transport_) transport_->sum(values);
}

std::string Ranks::broadcast(std::string bytes) const {
  bytes.resize(static_cast<size_t>(gather(static_cast<double>(bytes.size())).front()));
  if (transport_) transport_->broadcast(bytes);
  return bytes;
}

}  // namespace weft
