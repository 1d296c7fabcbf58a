#include "sim/monitor/rendezvous.hpp"

#include <algorithm>
#include <cstdlib>
#include <random>

#include "collectives/together.hpp"
#include "sim/monitor/host.hpp"
#include "sim/runtime/wire.hpp"
#include "tensor/random.hpp"

namespace shardsim::monitor {
namespace {

constexpr const char* kLoopback = "127.0.0.1";
constexpr const char* kEveryInterface = "0.0.0.0";

Token share_token(Transport& job) {
  Bytes secret;
  if (job.process() == 0) {
    std::random_device entropy("/dev/urandom");
    while (secret.size() < 2 * Token::kHalfBytes) secret += static_cast<char>(entropy());
  }
  secret = job.broadcast(std::move(secret));
  return {secret.substr(0, Token::kHalfBytes), secret.substr(Token::kHalfBytes)};
}

/// Listens, and says where.
Bytes listen(Network& network, bool one_host) {
  const char* chosen = std::getenv("SHARDSIM_MONITOR_ADDRESS");
  const std::string address = chosen != nullptr && *chosen != '\0' ? chosen : one_host ? kLoopback : kEveryInterface;
  WireWriter wire;
  wire.integer(network.listen(address));
  wire.text(network_identity());
  for (const std::string& name : address == kEveryInterface ? outside_addresses() : std::vector{address})
    wire.text(name);
  return wire.take();
}

void call(Network& network, int watcher, const Bytes& whereabouts) {
  WireReader wire(whereabouts);
  const auto port = static_cast<uint16_t>(wire.integer());
  const bool same_host = wire.text() == network_identity();
  const std::vector<std::string> own = outside_addresses();
  std::vector<std::string> addresses;
  while (!wire.at_end()) {
    std::string address = wire.text();
    // An address that both hosts have, such as a container bridge's, leads back here.
    const bool leads_here = address == kLoopback || std::find(own.begin(), own.end(), address) != own.end();
    if (same_host || !leads_here) addresses.push_back(std::move(address));
  }
  network.connect(watcher, addresses, port);
}

}  // namespace

std::unique_ptr<Network> join_network(Transport& job, Network::Handler& handler, bool catch_signals) {
  const int self = job.process();
  const int last = job.processes() - 1;
  const Token token = last > 0 ? share_token(job) : Token{};
  const bool one_host = last == 0 || job.all_equal(hash_text(network_identity()));

  std::unique_ptr<Network> network;
  Bytes own_whereabouts;
  run_together(job, [&] {
    network = std::make_unique<Network>(handler, self, job.processes(), token);
    if (last > 0 && is_watcher(self, job.processes())) own_whereabouts = listen(*network, one_host);
    network->start(catch_signals);
  });
  if (last == 0) return network;

  const std::vector<Bytes> whereabouts = share_with_all(job, std::move(own_whereabouts));
  run_together(job, [&] {
    if (self != 0) call(*network, 0, whereabouts[0]);
    if (self != 0 && self != last) call(*network, last, whereabouts[last]);
  });
  return network;
}

}  // namespace shardsim::monitor
