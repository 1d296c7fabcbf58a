#include "sim/monitor/network.hpp"

#include <sys/socket.h>

#include <array>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <charconv>
#include <future>
#include <list>
#include <mutex>
#include <thread>

#include "tensor/error.hpp"

namespace shardsim::monitor {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;
using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds kConnectTimeout{10};
/// What is read from a peer that has not shown the token.
constexpr size_t kMaxGreeting = Token::kHalfBytes + 16;
/// Connections without a token that are kept open, beyond those that the job itself may need.
constexpr size_t kMaxStrangers = 64;
constexpr int kUnknown = -1;

/// Takes the same time wherever the two differ.
bool same_secret(std::string_view given, std::string_view secret) {
  if (given.size() != secret.size()) return false;
  int difference = 0;
  for (size_t i = 0; i < secret.size(); ++i) difference |= given[i] ^ secret[i];
  return difference == 0;
}

/// One call of `connect`, shared by its attempts. When the last of them is gone, it has failed.
struct Call {
  int process;
  std::promise<void> answered = {};
};

struct Link {
  explicit Link(tcp::socket opened) : socket(std::move(opened)) {}

  tcp::socket socket;
  Clock::time_point opened_at = Clock::now();
  /// Known once the peer has shown the token.
  int process = kUnknown;
  /// Set while this process calls.
  std::shared_ptr<Call> call;
  FrameParser parser{kMaxGreeting};
  std::array<char, 4096> input;
  std::string unsent;

  /// Calls the system directly, since Asio's sockets belong to one thread.
  void write(std::string_view bytes) {
    unsent += bytes;
    if (unsent.empty()) return;
    const ssize_t sent = ::send(socket.native_handle(), unsent.data(), unsent.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent > 0) unsent.erase(0, static_cast<size_t>(sent));
  }
};

using LinkPointer = std::shared_ptr<Link>;

}  // namespace

class Network::Impl {
 public:
  Impl(Handler& handler, int process, int processes, Token token)
      : handler_(handler), process_(process), token_(std::move(token)), links_(processes) {}
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  ~Impl() {
    context_.stop();
    if (thread_.joinable()) thread_.join();
  }

  uint16_t listen(const std::string& address) {
    try {
      acceptor_ = tcp::acceptor(context_, {asio::ip::make_address_v4(address), 0}, false);
      return acceptor_.local_endpoint().port();
    } catch (const boost::system::system_error& error) {
      throw Error(fmt::format("cannot listen on {}: {}", address, error.code().message()));
    }
  }

  void start(bool catch_signals) {
    if (catch_signals) {
      signals_.add(SIGINT);
      signals_.add(SIGTERM);
      await_signal();
    }
    accept();
    await_tick();
    thread_ = std::thread([this] { context_.run(); });
  }

  void connect(int process, const std::vector<std::string>& addresses, uint16_t port) {
    auto call = std::make_shared<Call>(Call{process});
    std::future<void> answered = call->answered.get_future();
    asio::post(context_, [this, call = std::move(call), addresses, port] {
      for (const std::string& address : addresses) dial(call, {asio::ip::make_address_v4(address), port});
    });
    try {
      answered.get();
    } catch (const std::future_error&) {
      throw Error(fmt::format("process {} cannot reach process {} on port {}", process_, process, port));
    }
  }

  void send(int first, int end, const Frame& frame) {
    const std::string bytes = encode(frame);
    const std::lock_guard lock(mutex_);
    for (int process = first; process < end; ++process) {
      const LinkPointer& link = links_[process];
      // A peer that does not read needs no heartbeats to pile up.
      if (link) link->write(frame.type == Frame::Type::heartbeat && !link->unsent.empty() ? "" : bytes);
    }
  }

  int processes() const { return static_cast<int>(links_.size()); }

 private:
  void await_signal() {
    signals_.async_wait([this](const error_code& error, int signal) {
      if (error) return;
      handler_.on_signal(signal);
      await_signal();
    });
  }

  void await_tick() {
    timer_.expires_after(kTick);
    timer_.async_wait([this](const error_code& error) {
      if (error) return;
      while (!strangers_.empty() && Clock::now() - strangers_.front()->opened_at > kConnectTimeout) {
        close(strangers_.front());
      }
      accept();
      handler_.on_tick();
      await_tick();
    });
  }

  /// After an error, such as running out of descriptors, the next tick tries again.
  void accept() {
    if (!acceptor_.is_open() || std::exchange(accepting_, true)) return;
    acceptor_.async_accept([this](const error_code& error, tcp::socket socket) {
      accepting_ = false;
      if (error) return;
      if (strangers_.size() >= kMaxStrangers + links_.size()) close(strangers_.front());
      read(strangers_.emplace_back(std::make_shared<Link>(std::move(socket))));
      accept();
    });
  }

  void dial(const std::shared_ptr<Call>& call, const tcp::endpoint& endpoint) {
    const LinkPointer link = strangers_.emplace_back(std::make_shared<Link>(tcp::socket(context_)));
    link->call = call;
    link->socket.async_connect(endpoint, [this, link](const error_code& error) {
      if (error) return close(link);
      link->write(encode({Frame::Type::hello, token_.caller + std::to_string(process_)}));
      read(link);
    });
  }

  void read(const LinkPointer& link) {
    link->socket.async_read_some(asio::buffer(link->input), [this, link](const error_code& error, size_t count) {
      if (error || !take(link, {link->input.data(), count})) return close(link);
      read(link);
    });
  }

  /// False if the peer is to be dropped.
  bool take(const LinkPointer& link, std::string_view bytes) {
    while (const std::optional<Frame> frame = link->parser.next(bytes)) {
      if (link->process != kUnknown) {
        handler_.on_frame(link->process, *frame);
      } else if (!admit(link, *frame)) {
        return false;
      }
    }
    return !link->parser.broken();
  }

  /// The process that a first frame proves the peer to be.
  int identify(const Link& link, const Frame& frame) const {
    const std::string_view payload = frame.payload;
    if (!same_secret(payload.substr(0, Token::kHalfBytes), link.call ? token_.listener : token_.caller))
      return kUnknown;
    if (link.call) return frame.type == Frame::Type::welcome ? link.call->process : kUnknown;
    int process = kUnknown;
    std::from_chars(payload.data() + Token::kHalfBytes, payload.data() + payload.size(), process);
    return frame.type == Frame::Type::hello && process < processes() && process != process_ ? process : kUnknown;
  }

  bool admit(const LinkPointer& link, const Frame& frame) {
    const int process = identify(*link, frame);
    const std::lock_guard lock(mutex_);
    if (process < 0 || links_[process] || !link->socket.is_open()) return false;
    error_code ignored;
    link->socket.set_option(tcp::no_delay(true), ignored);
    link->process = process;
    link->parser.allow(kMaxPayload);
    links_[process] = link;
    strangers_.remove(link);
    if (link->call) {
      std::exchange(link->call, nullptr)->answered.set_value();
    } else {
      link->write(encode({Frame::Type::welcome, token_.listener}));
    }
    return true;
  }

  /// Takes a copy, since it erases the link from the lists.
  void close(LinkPointer link) {
    if (link->process != kUnknown) {
      const std::lock_guard lock(mutex_);
      links_[link->process] = nullptr;
    }
    error_code ignored;
    link->socket.close(ignored);
    link->call = nullptr;
    strangers_.remove(link);
    if (link->process != kUnknown) handler_.on_closed(link->process);
  }

  Handler& handler_;
  const int process_;
  const Token token_;
  asio::io_context context_{1};
  asio::steady_timer timer_{context_};
  asio::signal_set signals_{context_};
  tcp::acceptor acceptor_{context_};
  bool accepting_ = false;
  /// Connections whose peer has not shown the token yet, oldest first.
  std::list<LinkPointer> strangers_;
  /// Guards `links_` and what is written to them.
  std::mutex mutex_;
  std::vector<LinkPointer> links_;
  std::thread thread_;
};

Network::Network(Handler& handler, int process, int processes, Token token)
    : impl_(std::make_unique<Impl>(handler, process, processes, std::move(token))) {}

Network::~Network() = default;

uint16_t Network::listen(const std::string& address) { return impl_->listen(address); }

void Network::start(bool catch_signals) { impl_->start(catch_signals); }

void Network::connect(int process, const std::vector<std::string>& addresses, uint16_t port) {
  impl_->connect(process, addresses, port);
}

void Network::send(int process, const Frame& frame) { impl_->send(process, process + 1, frame); }

void Network::send_to_all(const Frame& frame) { impl_->send(0, impl_->processes(), frame); }

}  // namespace shardsim::monitor
