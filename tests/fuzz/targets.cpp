#include "tests/fuzz/targets.hpp"

#include <algorithm>
#include <map>
#include <stdexcept>

#include "ops/builtin.hpp"
#include "propagator/rule.hpp"
#include "propagator/schema.hpp"
#include "sim/explain/explain.hpp"
#include "sim/monitor/frame.hpp"
#include "sim/monitor/heartbeat.hpp"
#include "sim/scenario/hand_program.hpp"
#include "sim/scenario/node.hpp"
#include "sim/scenario/program.hpp"
#include "sim/scenario/reader.hpp"
#include "sim/scenario/text.hpp"

namespace shardsim {
namespace {

/// Parses text and prints the result.
using Reprint = std::string (*)(std::string_view);

std::string reprint_program(std::string_view text) {
  const std::vector<std::string_view> lines = split_lines(text);
  std::string printed;
  for (const Line& line : parse_program({lines.begin(), lines.end()}, Returns::yes)) printed += line.text + "\n";
  return printed;
}

/// Also follows a short program on metadata, which drives the ranks' machines and the arbiter.
std::string reprint_by_hand(std::string_view text) {
  const std::vector<std::string_view> lines = split_lines(text);
  Scenario scenario =
      parse_scenario("{mesh: {dp: 2, tp: 2}, tensors: {x: {shape: [4, 4], placements: [S(0), S(1)]}}, program: neg(x)}",
                     builtin_ops());
  scenario.by_hand = std::make_shared<const HandProgram>(
      compile_hand_program({{lines.begin(), lines.end()}, {}}, builtin_ops(), {"x"}, HandProgram::Role::ranks));
  scenario.program = scenario.by_hand->lines;
  // Four digits could make a loop too slow to fuzz.
  const auto is_digit = [](char c, int) { return c >= '0' && c <= '9'; };
  if (std::search_n(text.begin(), text.end(), 4, 0, is_digit) == text.end()) explain(scenario, builtin_ops());
  std::string printed;
  for (const Line& line : scenario.program) printed += line.text + "\n";
  return printed;
}

std::string reprint_frames(std::string_view bytes) {
  using namespace monitor;
  constexpr size_t kLongest = 1000;
  FrameParser parser(kLongest);
  std::string printed;
  while (std::optional<Frame> frame = parser.next(bytes)) {
    try {
      if (frame->type == Frame::Type::heartbeat) frame->payload = encode(decode_heartbeat(frame->payload));
    } catch (const Error& error) {
      reject("{}", error.what());
    }
    printed += encode(*frame);
  }
  if (parser.buffered() > encode(Frame{}).size() + kLongest) throw std::logic_error("holds more than one frame");
  if (parser.broken()) reject("no frame");
  return printed;
}

const std::map<std::string_view, Reprint> kParsers = {
    {"by_hand", reprint_by_hand},
    {"frames", reprint_frames},
    {"program", reprint_program},
    {"placement", [](std::string_view text) { return to_string(parse_placements(text)); }},
    {"rule", [](std::string_view text) { return to_string(parse_rule(text)); }},
    {"schema", [](std::string_view text) { return parse_schema(text).text; }},
    {"json", [](std::string_view text) { return to_json(parse_json(decode_text(std::string(text)))); }},
    {"yaml", [](std::string_view text) { return to_json(parse_yaml(decode_text(std::string(text)))); }},
};

}  // namespace

bool feed_parser(std::string_view parser, std::string_view input) {
  const Reprint reprint = kParsers.at(parser);
  std::string printed;
  try {
    printed = reprint(input);
  } catch (const InvalidInput&) {
    return false;
  }
  // YAML prints as JSON, where broken UTF-8 can make two keys alike, and aliases can nest past the limit.
  if (parser != "yaml" && reprint(printed) != printed) throw std::logic_error("does not read back: " + printed);
  return true;
}

}  // namespace shardsim
