#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>

namespace shardsim {

/// The base of every error that shardsim raises on purpose.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A call cannot run as written: bad shapes, an index out of range, a rule's refusal.
class Refusal : public Error {
 public:
  using Error::Error;
};

/// Text or a registration that makes no sense: bad syntax, an unknown op or key.
class InvalidInput : public Error {
 public:
  using Error::Error;
};

/// Input past a stated limit. The message names the limit.
class LimitExceeded : public InvalidInput {
 public:
  using InvalidInput::InvalidInput;
};

[[noreturn]] void throw_refusal(fmt::string_view format, fmt::format_args args);
[[noreturn]] void throw_invalid(fmt::string_view format, fmt::format_args args);

/// Throws a Refusal. Name the bad value and the requirement; the caller adds the op's name.
template <class... Args>
[[noreturn]] void refuse(fmt::string_view format, const Args&... args) {
  throw_refusal(format, fmt::make_format_args(args...));
}

/// Throws an InvalidInput.
template <class... Args>
[[noreturn]] void reject(fmt::string_view format, const Args&... args) {
  throw_invalid(format, fmt::make_format_args(args...));
}

}  // namespace shardsim
