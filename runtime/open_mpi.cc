// Open MPI, loaded at run time. Its own error handler ends the whole job, so no call here returns a failure.
#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include <exception>

#include "weft/runtime/library.h"
#include "weft/runtime/require.h"
#include "weft/runtime/transport.h"

namespace weft {
namespace {

class OpenMpi final : public Transport {
 public:
  OpenMpi() {
    int started = 0, ended = 0, threading = 0;
    MPI_Finalized(&ended);
    require(!ended, "MPI has ended, and cannot start again; keep one Ranks for all jobs");
    MPI_Initialized(&started);
    owns_mpi_ = !started;
    if (owns_mpi_) MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &threading);
    MPI_Query_thread(&threading);
    require(threading >= MPI_THREAD_SERIALIZED, "MPI must be started with MPI_THREAD_SERIALIZED or more");
  }

  /// Ending MPI waits for all ranks. One that fails must leave without that, and its launcher then ends the others.
  ~OpenMpi() override {
    if (owns_mpi_ && std::uncaught_exceptions() == 0) MPI_Finalize();
  }

  RankPlace place() const override {
    RankPlace place;
    MPI_Comm_rank(world_, &place.rank);
    MPI_Comm_size(world_, &place.size);
    MPI_Comm machine = nullptr;
    MPI_Comm_split_type(world_, MPI_COMM_TYPE_SHARED, place.rank, no_info_, &machine);
    MPI_Comm_rank(machine, &place.local_rank);
    MPI_Comm_size(machine, &place.local_size);
    MPI_Comm_free(&machine);
    return place;
  }

  void gather(double value, std::span<double> all) const override {
    MPI_Allgather(&value, sizeof value, byte_, all.data(), sizeof value, byte_, world_);
  }

  void sum(std::span<float> values) const override {
    MPI_Allreduce(MPI_IN_PLACE, values.data(), count_of(values), float_, sum_, world_);
  }

  void broadcast(std::span<char> bytes) const override { MPI_Bcast(bytes.data(), count_of(bytes), byte_, 0, world_); }

 private:
  static int count_of(auto values) {
    require(std::in_range<int>(values.size()), "MPI cannot send {} values at once", values.size());
    return static_cast<int>(values.size());
  }

  const Library library_{"libmpi.so.40", "install Open MPI"};
  WEFT_LOADED(MPI_Allgather);
  WEFT_LOADED(MPI_Allreduce);
  WEFT_LOADED(MPI_Bcast);
  WEFT_LOADED(MPI_Comm_free);
  WEFT_LOADED(MPI_Comm_rank);
  WEFT_LOADED(MPI_Comm_size);
  WEFT_LOADED(MPI_Comm_split_type);
  WEFT_LOADED(MPI_Finalize);
  WEFT_LOADED(MPI_Finalized);
  WEFT_LOADED(MPI_Init_thread);
  WEFT_LOADED(MPI_Initialized);
  WEFT_LOADED(MPI_Query_thread);
  // The header's MPI_COMM_WORLD and its like are the addresses of these.
  MPI_Comm world_ = library_.find<ompi_communicator_t>("ompi_mpi_comm_world");
  MPI_Datatype byte_ = library_.find<ompi_datatype_t>("ompi_mpi_byte");
  MPI_Datatype float_ = library_.find<ompi_datatype_t>("ompi_mpi_float");
  MPI_Op sum_ = library_.find<ompi_op_t>("ompi_mpi_op_sum");
  MPI_Info no_info_ = library_.find<ompi_info_t>("ompi_mpi_info_null");
  bool owns_mpi_ = false;
};

}  // namespace

std::shared_ptr<Transport> start_mpi() { return std::make_shared<OpenMpi>(); }

}  // namespace weft
