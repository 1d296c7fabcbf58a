#include <mpi.h>

#include <algorithm>
#include <cstring>
#include <exception>

#include "collectives/mpi/module.hpp"
#include "tensor/error.hpp"

namespace shardsim {
namespace {

/// MPI counts are `int`, so longer messages go in parts.
constexpr size_t kMaxPartBytes = size_t{1} << 30;
constexpr int kTag = 0;

void check(int code, const char* call) {
  if (code == MPI_SUCCESS) return;
  char text[MPI_MAX_ERROR_STRING] = {};
  int length = 0;
  MPI_Error_string(code, text, &length);
  throw Error(fmt::format("{} failed: {}", call, text));
}

bool mpi_started() {
  int started = 0;
  check(MPI_Initialized(&started), "MPI_Initialized");
  return started != 0;
}

bool mpi_ended() {
  int ended = 0;
  MPI_Finalized(&ended);
  return ended != 0;
}

std::string library_name() {
  char text[MPI_MAX_LIBRARY_VERSION_STRING] = {};
  int length = 0;
  MPI_Get_library_version(text, &length);
  return {text, std::strcspn(text, ",\n")};
}

class MpiTransport final : public Transport {
 public:
  MpiTransport() : owns_mpi_(!mpi_started()) {
    if (mpi_ended()) throw Error("MPI has ended and cannot start again; keep one job transport for the whole program");
    if (owns_mpi_) {
      int provided = 0;
      check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided), "MPI_Init_thread");
    }
    // A communicator of our own keeps our messages apart from those of a program that embeds us.
    check(MPI_Comm_dup(MPI_COMM_WORLD, &world_), "MPI_Comm_dup");
    check(MPI_Comm_set_errhandler(world_, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
    check(MPI_Comm_rank(world_, &process_), "MPI_Comm_rank");
    check(MPI_Comm_size(world_, &processes_), "MPI_Comm_size");
  }
  MpiTransport(const MpiTransport&) = delete;
  MpiTransport& operator=(const MpiTransport&) = delete;

  ~MpiTransport() override {
    // MPI_Finalize waits for everybody. A process that fails alone leaves without it, which ends the job.
    if (std::uncaught_exceptions() > 0 || mpi_ended()) return;
    MPI_Comm_free(&world_);
    if (owns_mpi_) MPI_Finalize();
  }

  int process() const override { return process_; }
  int processes() const override { return processes_; }

  void exchange(std::span<const Outgoing> sends, std::span<const Incoming> receives) override {
    requests_.clear();
    expected_.clear();
    for (const auto& [process, bytes] : receives) {
      for (size_t done = 0; done < bytes.size(); done += kMaxPartBytes) {
        expected_.push_back(part_length(bytes.size() - done));
        check(MPI_Irecv(&bytes[done], expected_.back(), MPI_BYTE, process, kTag, world_, &requests_.emplace_back()),
              "MPI_Irecv");
      }
    }
    for (const auto& [process, bytes] : sends) {
      for (size_t done = 0; done < bytes.size(); done += kMaxPartBytes) {
        const int length = part_length(bytes.size() - done);
        check(MPI_Isend(&bytes[done], length, MPI_BYTE, process, kTag, world_, &requests_.emplace_back()), "MPI_Isend");
      }
    }
    statuses_.resize(requests_.size());
    check(MPI_Waitall(static_cast<int>(requests_.size()), requests_.data(), statuses_.data()), "MPI_Waitall");
    for (size_t i = 0; i < expected_.size(); ++i) {
      int length = 0;
      check(MPI_Get_count(&statuses_[i], MPI_BYTE, &length), "MPI_Get_count");
      if (length == expected_[i]) continue;
      throw Error(fmt::format("process {} sent {} bytes, not {}", statuses_[i].MPI_SOURCE, length, expected_[i]));
    }
  }

 private:
  static int part_length(size_t remaining) { return static_cast<int>(std::min(remaining, kMaxPartBytes)); }

  bool owns_mpi_;
  MPI_Comm world_ = MPI_COMM_NULL;
  int process_ = 0;
  int processes_ = 1;
  std::vector<MPI_Request> requests_;
  std::vector<MPI_Status> statuses_;
  std::vector<int> expected_;
};

std::unique_ptr<Transport> join() { return std::make_unique<MpiTransport>(); }

bool is_running() { return mpi_started() && !mpi_ended(); }

}  // namespace
}  // namespace shardsim

const shardsim::MpiModule shardsim_mpi_module{shardsim::join, shardsim::is_running, shardsim::library_name};
