#include "sim/monitor/host.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>

namespace shardsim::monitor {

std::string machine_identity() {
  // Containers have names of their own, and cloned hosts the same one; the kernel's boot id tells both apart.
  std::string identity;
  if (std::ifstream("/proc/sys/kernel/random/boot_id") >> identity) return identity;
  char name[256] = {};
  gethostname(name, sizeof name - 1);
  return name;
}

std::string network_identity() {
  struct stat name_space = {};
  stat("/proc/self/ns/net", &name_space);
  return machine_identity() + "/" + std::to_string(name_space.st_ino);
}

std::vector<std::string> outside_addresses() {
  ifaddrs* interfaces = nullptr;
  if (getifaddrs(&interfaces) != 0) return {};
  std::vector<std::string> addresses;
  for (const ifaddrs* entry = interfaces; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != AF_INET) continue;
    if ((entry->ifa_flags & IFF_UP) == 0 || (entry->ifa_flags & IFF_LOOPBACK) != 0) continue;
    char text[INET_ADDRSTRLEN] = {};
    inet_ntop(AF_INET, &reinterpret_cast<const sockaddr_in*>(entry->ifa_addr)->sin_addr, text, sizeof text);
    addresses.emplace_back(text);
  }
  freeifaddrs(interfaces);
  return addresses;
}

}  // namespace shardsim::monitor
