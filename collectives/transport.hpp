#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tensor/function_ref.hpp"

namespace shardsim {

/// An owned message of any length.
using Bytes = std::string;

/// Moves bytes between the processes of a job. Messages between two processes arrive in order.
/// Only one thread of a process uses it.
class Transport {
 public:
  struct Outgoing {
    int process;
    std::span<const std::byte> bytes;
  };
  struct Incoming {
    int process;
    std::span<std::byte> bytes;
  };

  virtual ~Transport() = default;

  virtual int process() const = 0;
  virtual int processes() const = 0;

  /// Sends and receives messages whose lengths both sides know, and waits for all of them. A send may
  /// wait for its receiver. Everything below is built on this.
  virtual void exchange(std::span<const Outgoing> sends, std::span<const Incoming> receives) = 0;

  // The harness's own channel, outside traffic.
  /// Every process's message on process 0; nothing elsewhere.
  virtual std::vector<Bytes> gather(Bytes message);
  /// Process 0's message, on every process.
  virtual Bytes broadcast(Bytes message);
  /// Whether all processes passed the same value.
  virtual bool all_equal(uint64_t value);

  /// The transport among processes `first` to `first + count - 1`. Only those call it, and it must
  /// not outlive this one.
  virtual std::unique_ptr<Transport> team(int first, int count);

  struct Gathered {
    /// Nothing if the values differ.
    std::optional<std::vector<Bytes>> messages;
    /// If they differed at a call that this process did not wait for: how many of its calls before this one are void.
    size_t unheard = 0;
  };
  /// `all_equal` and `gather` in one trip to process 0 and back, on which process 0 waits only once. Processes with
  /// equal values must all have a message, or all none.
  ///
  /// Another process than 0 need not wait for the answer. It then takes the values as equal, and must use the transport
  /// for nothing else until it has made a call that waits.
  virtual Gathered gather_if_equal(uint64_t value, const Bytes* message, bool waits);

  /// One message of any length, which the other process must `receive`.
  void send(int process, const Bytes& message);
  Bytes receive(int process);
};

/// The transport of a job of one process.
std::unique_ptr<Transport> single_process_transport();

/// Whether `mpirun` or `srun` started this process as one of several.
bool launched_by_mpi();

/// MPI's world where `launched_by_mpi()`, else one process with no MPI start-up. Ends MPI when destroyed.
std::unique_ptr<Transport> job_transport();

/// Runs `body` on `processes` threads that stand in for processes, to test hostings without `mpirun`.
/// Rethrows the first error; the threads that wait for the failed one give up.
void run_on_threads(int processes, FunctionRef<void(Transport&)> body);

}  // namespace shardsim
