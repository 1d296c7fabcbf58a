#include "sim/verify/by_hand/numbers.hpp"

#include <cmath>
#include <optional>

#include "tensor/error.hpp"

namespace shardsim::by_hand {
namespace {

template <class T>
std::optional<bool> compare(std::string_view symbol, T a, T b) {
  if (symbol == "==") return a == b;
  if (symbol == "!=") return a != b;
  if (symbol == "<") return a < b;
  if (symbol == "<=") return a <= b;
  if (symbol == ">") return a > b;
  if (symbol == ">=") return a >= b;
  return std::nullopt;
}

double on_floats(std::string_view symbol, double a, double b) {
  if (symbol == "+") return a + b;
  if (symbol == "-") return a - b;
  if (symbol == "*") return a * b;
  if (symbol == "/") return a / b;
  const double truncated = std::fmod(a, b);
  const bool rounds_down = truncated != 0 && (truncated < 0) != (b < 0);
  if (symbol == "%") return rounds_down ? truncated + b : truncated;
  return std::round((a - truncated) / b) - (rounds_down ? 1 : 0);
}

int64_t on_integers(std::string_view symbol, int64_t a, int64_t b) {
  int64_t result = 0;
  bool overflows = false;
  if (symbol == "+") {
    overflows = __builtin_add_overflow(a, b, &result);
  } else if (symbol == "-") {
    overflows = __builtin_sub_overflow(a, b, &result);
  } else if (symbol == "*" || (symbol == "//" && b == -1)) {
    overflows = __builtin_mul_overflow(a, b, &result);
  } else if (b != -1) {
    const bool rounds_down = a % b != 0 && (a < 0) != (b < 0);
    result = symbol == "%" ? a % b + (rounds_down ? b : 0) : a / b - (rounds_down ? 1 : 0);
  }
  if (overflows) throw LimitExceeded(fmt::format("{} {} {} is past the limit of 64 bits for an integer", a, symbol, b));
  return result;
}

}  // namespace

Scalar apply_infix(std::string_view symbol, const Scalar& a, const Scalar& b) {
  const bool floating = a.is_floating() || b.is_floating();
  if (const auto holds =
          floating ? compare(symbol, a.to_double(), b.to_double()) : compare(symbol, a.to_int(), b.to_int()))
    return *holds;
  if ((symbol[0] == '/' || symbol == "%") && !b.to_bool())
    refuse("division by zero in {} {} {}", to_string(a), symbol, to_string(b));
  if (floating || symbol == "/") return on_floats(symbol, a.to_double(), b.to_double());
  return on_integers(symbol, a.to_int(), b.to_int());
}

Scalar apply_prefix(std::string_view symbol, const Scalar& a) {
  if (symbol == "not") return !a.to_bool();
  if (a.is_floating()) return symbol == "-" ? -a.to_double() : a.to_double();
  return on_integers(symbol, 0, a.to_int());
}

}  // namespace shardsim::by_hand
