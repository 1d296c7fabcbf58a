#include "sim/monitor/monitor.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <limits>
#include <thread>

#include "sim/monitor/pulse.hpp"
#include "sim/monitor/rendezvous.hpp"

namespace shardsim {
namespace {

using namespace monitor;
using Link = Sighting::Link;
using Clock = std::chrono::steady_clock;

// All in seconds.
constexpr double kTickSeconds = std::chrono::duration<double>(kTick).count();
/// Added to the timeout, for heartbeats that are on their way.
constexpr double kGrace = 0.5;
/// A longer gap between ticks means that this process was suspended, as by Ctrl-Z. It cannot blame others for that
/// time.
constexpr double kLongestTick = 4 * kTickSeconds;
/// Lets the survivors' last heartbeats arrive. mpirun leaves them a second after a death.
constexpr double kSettling = 2.5 * kTickSeconds;
/// How long a process waits for another to report before it ends the job itself.
constexpr double kPatience = 3;

constexpr size_t kMaxErrorLength = 4096;

void print_message(const std::string& text) { std::fputs(text.c_str(), stderr); }

/// Other threads may be inside MPI or a kernel, so no destructor runs.
[[noreturn]] void exit_now(int status) {
  std::fflush(stderr);
  _exit(status);
}

}  // namespace

class Monitor::Watch final : private Network::Handler {
 public:
  Watch(Transport& job, const MonitorOptions& options)
      : pulse(job),
        self_(job.process()),
        last_(job.processes() - 1),
        limit_(options.timeout + kGrace),
        sightings_(job.processes()) {
    for (int process = 0; process <= last_; ++process) {
      if (process == self_ || watches(self_) || watches(process)) sightings_[process].link = Link::open;
    }
    if (!options.watches) return;
    try {
      network_ = join_network(job, *this, options.catch_signals);
      armed_ = true;
    } catch (const Error& error) {
      if (self_ == 0) print_message(fmt::format("shardsim: running without the monitor: {}\n", error.what()));
    }
  }
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;

  ~Watch() override {
    // Waits here for good if an incident is being reported.
    const std::lock_guard lock(listener_mutex_);
    if (armed_.exchange(false)) network_->send_to_all({Frame::Type::goodbye});
  }

  void set_listener(Listener* listener) {
    const std::lock_guard lock(listener_mutex_);
    listener_ = listener;
  }

  void post_note(std::string note) {
    if (!armed_ || note.size() > kMaxPayload) return;
    const Frame frame{Frame::Type::note, std::move(note)};
    network_->send(0, frame);
    network_->send(last_, frame);
  }

  [[noreturn]] void give_up(std::string_view error) {
    pulse.note_error(error.empty() ? "an error" : std::string(error.substr(0, kMaxErrorLength)));
    if (armed_) std::this_thread::sleep_for(std::chrono::duration<double>(2 * kPatience));
    print_message(fmt::format("shardsim: process {} gave up: {}\n", self_, error));
    exit_now(1);
  }

  Pulse pulse;

 private:
  struct Verdict {
    int reporter;
    int exit_status;
    double age = 0;
  };

  bool watches(int process) const { return is_watcher(process, last_ + 1); }

  void on_tick() override {
    const Clock::time_point now = Clock::now();
    const double seconds = std::min(std::chrono::duration<double>(now - last_tick_).count(), kLongestTick);
    last_tick_ = now;
    const std::lock_guard lock(listener_mutex_);
    if (!armed_) return;

    for (Sighting& sighting : sightings_) sighting.silent_seconds += seconds;
    Sighting& own = sightings_[self_];
    own = {.link = Link::open, .heartbeat = pulse.measure(seconds)};
    if (last_ > 0) {
      own.heartbeat.positions = pulse.positions();
      network_->send_to_all({Frame::Type::heartbeat, encode(own.heartbeat)});
    }
    if (verdict_) {
      verdict_->age += seconds;
      if (verdict_->age > kPatience) exit_now(verdict_->exit_status);
      return;
    }

    std::optional<Incident> incident = diagnose(sightings_, limit_);
    suspected_for_ = incident ? suspected_for_ + seconds : 0;
    if (incident && suspected_for_ > delay_before_reporting()) report(*incident);
  }

  /// The first process reports; if it is lost, the last; if both are, the second.
  double delay_before_reporting() const {
    const auto lost = [&](int process) {
      return sightings_[process].link != Link::open || sightings_[process].silent_seconds > limit_;
    };
    if (self_ == 0) return last_ == 0 ? 0 : kSettling;
    if (!lost(0)) return kNever;
    if (self_ == last_) return kSettling;
    if (!lost(last_)) return kNever;
    return self_ == 1 ? 2 * kSettling : kPatience;
  }

  [[noreturn]] void report(Incident& incident) {
    const int status = incident.exit_status();
    network_->send_to_all({Frame::Type::verdict, std::string(1, static_cast<char>(status))});
    incident.sightings[self_].heartbeat.positions = pulse.positions();
    try {
      if (listener_ != nullptr && watches(self_)) {
        listener_->on_incident(incident);
      } else {
        print_message(picture(incident.as_failure(0, incident.last_known_ranks())));
      }
    } catch (const std::exception& error) {
      print_message(fmt::format("shardsim: {}\n", error.what()));
    }
    exit_now(status);
  }

  void on_signal(int signal) override { pulse.note_signal(signal); }

  void on_frame(int process, const Frame& frame) override {
    Sighting& sighting = sightings_[process];
    sighting.silent_seconds = 0;
    const std::lock_guard lock(listener_mutex_);
    try {
      if (frame.type == Frame::Type::heartbeat) sighting.heartbeat = decode_heartbeat(frame.payload);
      if (frame.type == Frame::Type::note && listener_ != nullptr) listener_->on_note(frame.payload);
      if (frame.type == Frame::Type::goodbye) sighting.link = Link::said_goodbye;
      if (frame.type == Frame::Type::verdict) verdict_ = {process, static_cast<uint8_t>(frame.payload.at(0))};
    } catch (const std::exception& error) {
      sighting.heartbeat.error = fmt::format("its monitor sent nonsense: {}", error.what());
    }
  }

  void on_closed(int process) override {
    // Leaving earlier could make the launcher end the reporter in mid-sentence.
    if (verdict_ && verdict_->reporter == process) exit_now(verdict_->exit_status);
    if (sightings_[process].link == Link::open) sightings_[process].link = Link::closed;
  }

  static constexpr double kNever = std::numeric_limits<double>::infinity();

  const int self_;
  const int last_;
  const double limit_;

  // Only the network's thread uses these once it runs.
  std::vector<Sighting> sightings_;
  Clock::time_point last_tick_ = Clock::now();
  double suspected_for_ = 0;
  std::optional<Verdict> verdict_;

  std::mutex listener_mutex_;
  Listener* listener_ = nullptr;
  std::atomic<bool> armed_ = false;
  /// Last, so that its thread ends before the rest is destroyed.
  std::unique_ptr<Network> network_;
};

Monitor::Monitor(Transport& job, const MonitorOptions& options) : watch_(std::make_unique<Watch>(job, options)) {}

Monitor::~Monitor() = default;

Transport& Monitor::transport() { return watch_->pulse; }

Tracker& Monitor::add_tracker() { return watch_->pulse.add_tracker(); }

void Monitor::with_listener(Listener& listener, FunctionRef<void()> work) {
  struct Reset {
    Watch& watch;
    ~Reset() { watch.set_listener(nullptr); }
  };
  watch_->set_listener(&listener);
  const Reset reset{*watch_};
  work();
}

void Monitor::post_note(std::string note) { watch_->post_note(std::move(note)); }

void Monitor::excuse(FunctionRef<void()> work) { watch_->pulse.excuse(work); }

void Monitor::give_up(std::string_view error) { watch_->give_up(error); }

}  // namespace shardsim
