// libFuzzer's entry points. Its flags have one dash; it leaves `--parser=NAME` to us.

#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "tests/fuzz/targets.hpp"

namespace {

std::string_view parser;

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  constexpr std::string_view kFlag = "--parser=";
  for (int i = 1; i < *argc; ++i) {
    if (const std::string_view word = (*argv)[i]; word.starts_with(kFlag)) parser = word.substr(kFlag.size());
  }
  if (!parser.empty()) return 0;
  std::fputs("usage: parser_fuzzer --parser=NAME NEW_FOLDER tests/fuzz/inputs/NAME\n", stderr);
  std::exit(2);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  shardsim::feed_parser(parser, {reinterpret_cast<const char*>(data), size});
  return 0;
}
