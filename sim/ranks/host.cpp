#include "sim/ranks/host.hpp"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <memory>
#include <utility>

#include "sim/ranks/heap.hpp"
#include "sim/ranks/launch.hpp"
#include "sim/ranks/referee.hpp"
#include "sim/report/terminal.hpp"

namespace shardsim::ranks {
namespace {

/// What process 0 tells the others at the end of a round. `hold` is for the subject's ranks alone.
enum class Order : uint8_t { go_on, hold, stop };

/// One process's part in a run. In a round its ranks run until they wait, the calls that match run, and the referee
/// answers the rest.
class Host {
 public:
  Host(Transport& hosts, const HostOptions& options, Script& script, Checks& checks)
      : hosts_(hosts), script_(script), processes_(options.timeout, options.scratch) {
    const int hosted_launches = hosts.process() == 0 ? static_cast<int>(options.sizes.size()) : 1;
    for (int launch = 0; launch < hosted_launches; ++launch) {
      const HostedLaunch& own = launches_.emplace_back(launch == kSubject ? hosts : *alone_, options.sizes[launch],
                                                       processes_, static_cast<int>(children_.size()));
      for (int i = 0; i < own.count(); ++i) children_.push_back({launch, own.first_rank() + i});
    }
    if (hosts.process() == 0) referee_.emplace(options.sizes, checks);
  }

  Hosted run() {
    start_ranks();
    warmer_.emplace();
    for (Order order = Order::go_on; order != Order::stop;) {
      Bytes news = run_round();
      script_.between_rounds();
      if (shows_progress_) show_progress();
      order = referee_ ? lead(hosts_.gather({})) : follow(std::move(news));
      if (order == Order::go_on) subject().wake();
    }
    return conclude();
  }

 private:
  using Clock = std::chrono::steady_clock;
  struct Child {
    int launch = 0;
    int rank = 0;
  };

  HostedLaunch& subject() { return launches_[kSubject]; }

  /// In whole lines, since the script writes to the same terminal.
  void show_progress() {
    using namespace std::chrono_literals;
    const auto elapsed = Clock::now() - started_;
    if (elapsed < next_progress_) return;
    next_progress_ = elapsed + 2s + elapsed / 10;
    const Place& place = subject().last_place(0);
    std::string text = fmt::format("shardsim: {} s", elapsed / 1s);
    if (place.step > 0) text += fmt::format(", step {}", place.step);
    if (!place.phase.empty()) text += ", " + place.phase;
    if (place.line > 0) text += fmt::format(", past {}:{}", place.file.substr(place.file.rfind('/') + 1), place.line);
    print_error(printable(text) + "\n");
  }

  void start_ranks() {
    const HeapFiller filler;
    for (const Child& child : children_) {
      const auto body = [&](int socket) {
        Link link(socket, child.launch, child.rank);
        script_.run(link);
      };
      processes_.start([&] { return script_.fork(); }, body);
    }
  }

  /// Returns what process 0 has to hear of it.
  Bytes run_round() {
    WireWriter news;
    std::vector<std::pair<int, Frame>> for_referee;
    const auto take = [&](int child, Frame frame) {
      warmer_->look_ahead();
      const auto [launch, rank] = children_[child];
      if (launches_[launch].take(rank, frame)) for_referee.emplace_back(child, std::move(frame));
    };
    // A reference may compute a whole step without a call, and the subject need not stand still meanwhile.
    processes_.collect(take, subject().count());
    for (HostedLaunch& launch : launches_) launch.run_calls();

    // In the order of ranks, and not of arrival, which differs from run to run.
    std::stable_sort(for_referee.begin(), for_referee.end(),
                     [](const auto& a, const auto& b) { return a.first < b.first; });
    news.integer(subject().is_busy() ? 1 : 0);
    for (auto& [child, frame] : for_referee) {
      const auto [launch, rank] = children_[child];
      if (referee_) {
        referee_->hear(launch, rank, std::move(frame));
      } else {
        news.integer(rank);
        news.integer(static_cast<int64_t>(frame.type));
        news.text(frame.body);
        news.integer(std::ssize(frame.attachments));
        for (const Attachment& attachment : frame.attachments) news.text(*attachment);
      }
    }
    return news.take();
  }

  Order lead(const std::vector<Bytes>& news) {
    std::vector<Referee::Standing> standings;
    for (const HostedLaunch& launch : launches_) standings.push_back({&launch.arbiter(), launch.is_busy()});
    for (size_t process = 1; process < news.size(); ++process) {
      WireReader in(news[process]);
      standings[kSubject].busy |= in.integer() != 0;
      while (!in.at_end()) {
        const auto rank = static_cast<int>(in.integer());
        Frame frame{static_cast<Frame::Type>(in.integer()), in.text()};
        frame.attachments.resize(static_cast<size_t>(in.integer()));
        for (Attachment& attachment : frame.attachments) attachment = processes_.attachments().share(in.text());
        referee_->hear(kSubject, rank, std::move(frame));
      }
    }
    const std::vector<Checks::Answer> answers = referee_->decide(standings);
    Order order = referee_->is_settling(kSubject) || referee_->is_over(kSubject) ? Order::hold : Order::go_on;
    if (referee_->is_done()) order = Order::stop;

    std::vector<WireWriter> orders(news.size());
    for (WireWriter& out : orders) out.integer(static_cast<int64_t>(order));
    for (const auto& [launch, rank, message, dismisses, attachments] : answers) {
      if (order == Order::stop || referee_->is_settling(launch)) continue;
      if (const int process = launch == kSubject ? subject().hosting().process_of(rank) : 0; process == 0) {
        launches_[static_cast<size_t>(launch)].answer(rank, message, dismisses, attachments);
      } else {
        orders[static_cast<size_t>(process)].integer(rank);
        orders[static_cast<size_t>(process)].integer(dismisses ? 1 : 0);
        orders[static_cast<size_t>(process)].text(message);
      }
    }
    for (int process = 1; process < hosts_.processes(); ++process) {
      hosts_.send(process, orders[static_cast<size_t>(process)].take());
    }
    for (int launch = kSubject + 1; launch < std::ssize(launches_); ++launch) {
      if (referee_->is_over(launch)) launches_[launch].kill();
      if (order != Order::stop && !referee_->is_settling(launch)) launches_[launch].wake();
    }
    return order;
  }

  Order follow(Bytes news) {
    hosts_.gather(std::move(news));
    const Bytes orders = hosts_.receive(0);
    WireReader in(orders);
    const auto order = static_cast<Order>(in.integer());
    while (!in.at_end()) {
      const auto rank = static_cast<int>(in.integer());
      const bool dismisses = in.integer() != 0;
      subject().answer(rank, in.text(), dismisses);
    }
    return order;
  }

  Hosted conclude() {
    WireWriter out;
    subject().tally().write(out);
    for (int i = 0; i < subject().count(); ++i) write_place(out, subject().last_place(subject().first_rank() + i));
    const std::vector<Bytes> parts = hosts_.gather(out.take());
    if (!referee_) return {};

    Hosted hosted{.fault = referee_->subject_fault(), .lines = {}};
    Tally tally;
    for (const Bytes& part : parts) {
      WireReader in(part);
      tally.read(in);
      while (!in.at_end()) {
        // The arbiter knows a call's line, and a rank that stands on that line knows the step.
        const Place place = read_place(in);
        Place* known = hosted.fault ? &hosted.fault->place : nullptr;
        if (known != nullptr && known->step == 0 && known->file == place.file && known->line == place.line)
          *known = place;
      }
    }
    hosted.lines = tally.lines();
    for (const LineTraffic& line : hosted.lines) hosted.collectives += line.call == "recv" ? 0 : line.count;
    return hosted;
  }

  Transport& hosts_;
  Script& script_;
  std::unique_ptr<Transport> alone_ = single_process_transport();
  ForkedRanks processes_;
  std::deque<HostedLaunch> launches_;
  std::vector<Child> children_;
  std::optional<Referee> referee_;
  std::optional<HeapWarmer> warmer_;
  bool shows_progress_ = hosts_.process() == 0 && isatty(STDERR_FILENO) != 0;
  Clock::time_point started_ = Clock::now();
  Clock::duration next_progress_ = std::chrono::seconds(2);
};

}  // namespace

Hosted host_ranks(Transport& job, const HostOptions& options, Script& script, Checks& checks) {
  const int hosts = std::min(job.processes(), options.sizes.at(kSubject));
  if (job.process() >= hosts) return {};
  return Host(*job.team(0, hosts), options, script, checks).run();
}

}  // namespace shardsim::ranks
