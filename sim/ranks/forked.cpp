#include "sim/ranks/forked.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <thread>
#include <utility>

#include "tensor/error.hpp"

namespace shardsim::ranks {
namespace {

constexpr int kRoundMilliseconds = 1000;
constexpr int64_t kRanksPerCore = 8;
/// For a stack to start, and to go on.
constexpr int kStackMilliseconds = 1000;
constexpr int kPauseMilliseconds = 200;

void check(bool succeeded, const char* what) {
  if (!succeeded) throw LimitExceeded(fmt::format("cannot {}: {}", what, std::strerror(errno)));
}

void reap(pid_t pid) {
  while (waitpid(pid, nullptr, 0) < 0 && errno == EINTR) {
  }
}

void remove_folder(const std::string& folder) {
  // A process that has just been killed may still add a file.
  constexpr int kAttempts = 20;
  std::error_code error;
  for (int attempt = 0; attempt < kAttempts && !folder.empty(); ++attempt) {
    std::filesystem::remove_all(folder, error);
    if (!error) return;
    poll(nullptr, 0, kPauseMilliseconds / 4);
  }
}

[[noreturn]] void run_janitor(int from_host, const std::string& scratch) {
  // Out of reach of the terminal and of mpirun, which signal whole groups, and holding none of their pipes.
  setsid();
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) std::signal(signal, SIG_IGN);
  dup2(from_host, STDIN_FILENO);
  closefrom(STDIN_FILENO + 1);
  std::vector<pid_t> groups;
  for (pid_t pid = 0; read(STDIN_FILENO, &pid, sizeof pid) == sizeof pid;) groups.push_back(pid);
  for (const pid_t group : groups) killpg(group, SIGKILL);
  remove_folder(scratch);
  _exit(EXIT_SUCCESS);
}

std::string read_text(int socket, int milliseconds) {
  constexpr size_t kMostText = 1 << 16;
  std::string text;
  std::array<char, 4096> part{};
  for (pollfd ready{socket, POLLIN, 0}; text.size() < kMostText && poll(&ready, 1, milliseconds) > 0;) {
    const ssize_t got = recv(socket, part.data(), part.size(), MSG_DONTWAIT);
    if (got <= 0) break;
    text.append(part.data(), static_cast<size_t>(got));
    milliseconds = kPauseMilliseconds;
  }
  return text;
}

/// Leaves the process unreaped, so that its number, which is also its group's, is not given out again.
std::string cause_of_death(pid_t pid) {
  siginfo_t info{};
  while (waitid(P_PID, static_cast<id_t>(pid), &info, WEXITED | WNOWAIT) < 0 && errno == EINTR) {
  }
  if (info.si_code == CLD_EXITED) return fmt::format("exited with status {}", info.si_status);
  if (info.si_status == SIGKILL) return "was killed (SIGKILL), as the system does when memory runs out";
  return fmt::format("died of signal {} ({})", info.si_status, strsignal(info.si_status));
}

}  // namespace

int stack_signal() { return SIGRTMAX - 1; }

ForkedRanks::ForkedRanks(double timeout, std::string scratch) : timeout_(timeout), scratch_(std::move(scratch)) {
  // Each rank takes a descriptor.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  std::array<int, 2> ends{};
  check(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0, "make a socket");
  janitor_ = fork();
  if (janitor_ == 0) run_janitor(ends[0], scratch_);
  close(ends[0]);
  to_janitor_ = ends[1];
  if (janitor_ < 0) close(to_janitor_);
  check(janitor_ > 0, "start a process");
}

ForkedRanks::~ForkedRanks() {
  for (Child& child : children_) end(child);
  remove_folder(scratch_);
  ::kill(janitor_, SIGKILL);
  reap(janitor_);
  close(to_janitor_);
  for (const Child& child : children_) reap(child.pid);
}

void ForkedRanks::start(FunctionRef<pid_t()> fork, FunctionRef<void(int)> body) {
  std::array<int, 2> ends{};
  check(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0, "make a socket for another rank");
  const pid_t host = getpid();
  const pid_t pid = fork();
  if (pid == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != host) _exit(EXIT_FAILURE);
    setpgid(0, 0);
    for (const Child& other : children_) close(other.socket);
    close(ends[0]);
    close(to_janitor_);
    // Outside the terminal's group, a read from it would stop the process.
    if (const int nothing = open("/dev/null", O_RDONLY); nothing > STDIN_FILENO) {
      dup2(nothing, STDIN_FILENO);
      close(nothing);
    }
    std::signal(SIGTTOU, SIG_IGN);
    try {
      body(ends[1]);
    } catch (const std::exception& error) {
      // Unwinding further would run the host's code in the child.
      send_frame(ends[1], Frame::Type::end,
                 encode(Ending{Ending::How::raised, fmt::format("raised {}", error.what())}));
    }
    _exit(EXIT_FAILURE);
  }
  close(ends[1]);
  if (pid < 0) close(ends[0]);
  check(pid > 0, "start another rank");
  setpgid(pid, pid);
  children_.push_back({pid, ends[0]});
  send(to_janitor_, &pid, sizeof pid, MSG_NOSIGNAL);
  // For a rank that stops in the middle of a frame.
  const timeval limit{static_cast<time_t>(std::ceil(timeout_)), 0};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) setsockopt(ends[0], SOL_SOCKET, option, &limit, sizeof limit);
  last_news_ = Clock::now();
}

void ForkedRanks::collect(FunctionRef<void(int, Frame)> take, int first_aside) {
  const Clock::time_point deadline = Clock::now() + std::chrono::milliseconds(kRoundMilliseconds);
  std::vector<pollfd> sockets(children_.size());
  // Those that still run from the last round may be blocked, and do not count.
  const int64_t most_running = running_ranks() + kRanksPerCore * std::max(std::thread::hardware_concurrency(), 1U);
  const auto is_led = [&](size_t child) { return child < static_cast<size_t>(first_aside); };
  const bool leads = std::any_of(due_.begin(), due_.end(), is_led);
  while (wake_some(most_running) && (!leads || is_any_running(first_aside))) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    if (left <= 0) return;
    // Those that wait may die too.
    for (size_t i = 0; i < sockets.size(); ++i) sockets[i] = {children_[i].socket, POLLIN, 0};
    const int ready = poll(sockets.data(), sockets.size(), static_cast<int>(left));
    if (ready < 0) return;
    if (ready == 0) {
      if (std::chrono::duration<double>(Clock::now() - last_news_).count() > timeout_) end_silent_ranks(take);
      return;
    }
    for (size_t i = 0; i < sockets.size(); ++i) {
      if (sockets[i].revents != 0) take(static_cast<int>(i), next_frame(children_[i]));
    }
    last_news_ = Clock::now();
  }
}

Frame ForkedRanks::next_frame(Child& child) {
  Frame frame;
  if (receive_frame(child.socket, frame, attachments_)) {
    if (frame.type >= Frame::Type::wait) child.state = State::waiting;
    if (frame.type == Frame::Type::end) end(child);
    return frame;
  }
  std::string stack = std::move(frame.body);
  // The signal handler that writes it is followed by the signal's own effect, which must come before our kill.
  for (pollfd closed{child.socket, POLLRDHUP, 0}; poll(&closed, 1, kStackMilliseconds) < 0 && errno == EINTR;) {
  }
  if (!stack.empty()) stack += read_text(child.socket, 0);
  end(child);
  return {Frame::Type::end, encode(Ending{Ending::How::died, cause_of_death(child.pid), stack})};
}

void ForkedRanks::end_silent_ranks(FunctionRef<void(int, Frame)> take) {
  for (const Child& child : children_) {
    if (child.state == State::running) ::kill(child.pid, stack_signal());
  }
  // Only the first one's stack is shown, so only that is waited for.
  int patience = kStackMilliseconds;
  for (size_t i = 0; i < children_.size(); ++i) {
    Child& child = children_[i];
    if (child.state != State::running) continue;
    const std::string stack = patience > 0 ? read_text(child.socket, std::exchange(patience, 0)) : "";
    end(child);
    const Ending ending{Ending::How::silent, fmt::format("made no call for {:g} seconds", timeout_), stack};
    take(static_cast<int>(i), {Frame::Type::end, encode(ending)});
  }
}

void ForkedRanks::reply(int child, Bytes body, std::vector<Attachment> attachments) {
  Child& target = children_[static_cast<size_t>(child)];
  if (target.state != State::waiting) return;
  target.state = State::due;
  target.reply = {Frame::Type::reply, std::move(body), std::move(attachments)};
  due_.push_back(static_cast<size_t>(child));
}

bool ForkedRanks::wake_some(int64_t most_running) {
  int64_t running = running_ranks();
  for (; running < most_running && !due_.empty(); due_.pop_front()) {
    Child& child = children_[due_.front()];
    if (child.state != State::due) continue;
    const Frame reply = std::exchange(child.reply, {});
    std::vector<std::string_view> attachments;
    for (const Attachment& attachment : reply.attachments) attachments.emplace_back(*attachment);
    // If this fails, the rank is found dead or silent.
    send_frame(child.socket, reply.type, reply.body, attachments);
    child.state = State::running;
    last_news_ = Clock::now();
    ++running;
  }
  return running > 0;
}

int64_t ForkedRanks::running_ranks() const {
  return std::count_if(children_.begin(), children_.end(),
                       [](const Child& one) { return one.state == State::running; });
}

bool ForkedRanks::is_any_running(int before) const {
  for (int child = 0; child < before; ++child) {
    if (is_running(child)) return true;
  }
  return false;
}

void ForkedRanks::kill(int child) { end(children_[static_cast<size_t>(child)]); }

void ForkedRanks::end(Child& child) {
  if (std::exchange(child.state, State::ended) == State::ended) return;
  killpg(child.pid, SIGKILL);
  // It may have left its group.
  ::kill(child.pid, SIGKILL);
  close(std::exchange(child.socket, -1));
}

}  // namespace shardsim::ranks
