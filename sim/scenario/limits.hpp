#pragma once

#include <cstdint>

namespace shardsim {

// What the readers accept. docs/limits.md lists these for users.

inline constexpr int64_t kMaxFileBytes = int64_t{256} << 20;
inline constexpr int64_t kMaxFileRecords = int64_t{1} << 20;
/// YAML is parsed many times slower than JSON, and with more memory.
inline constexpr int64_t kMaxYamlDocumentBytes = int64_t{8} << 20;
/// Numbers, strings, lists and maps in one record.
inline constexpr int64_t kMaxRecordValues = int64_t{1} << 24;
/// Values and characters that the aliases of one YAML document stand for.
inline constexpr int64_t kMaxAliasExpansion = int64_t{1} << 22;
/// Of lists and maps in a file, of calls and lists in a program line, and of blocks.
inline constexpr int kMaxNesting = 100;
/// In a list that a program makes, with those of the lists in it.
inline constexpr int64_t kMaxListItems = int64_t{1} << 17;
/// Of all loops that one rank runs, together.
inline constexpr int64_t kMaxLoopTurns = int64_t{1} << 20;

}  // namespace shardsim
