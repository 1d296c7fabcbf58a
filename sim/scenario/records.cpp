#include "sim/scenario/records.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <new>

#include "sim/scenario/limits.hpp"
#include "sim/scenario/text.hpp"
#include "tensor/suggest.hpp"

namespace shardsim {
namespace {

namespace fs = std::filesystem;

constexpr const char* kOutOfMemory = "reading it needs more memory than this process's limit allows";

std::string extension_of(const fs::path& path) { return lower_case(path.extension().string()); }

bool is_record_file(const fs::path& path) {
  const std::string extension = extension_of(path);
  return extension == ".yaml" || extension == ".yml" || extension == ".json" || extension == ".jsonl";
}

/// Calls `visit` with each line, without its line break, and its number.
void for_each_line(std::string_view text, FunctionRef<void(std::string_view, int)> visit) {
  int number = 1;
  for (size_t start = 0; start < text.size(); ++number) {
    const size_t end = std::min(text.find('\n', start), text.size());
    visit(text.substr(start, end - start), number);
    start = end + 1;
  }
}

bool holds_nothing(std::string_view line) {
  line = trimmed(line);
  return line.empty() || line.starts_with('#');
}

bool is_marker(std::string_view line, std::string_view marker) {
  return line.starts_with(marker) && (line.size() == 3 || line[3] == ' ' || line[3] == '\t');
}

/// A stretch of a file, and its first line.
struct Stretch {
  std::string_view text;
  int line = 1;
};

void add_stretch(std::vector<Stretch>& stretches, Stretch stretch) {
  if (stretches.size() == kMaxFileRecords) reject("the file holds more than the limit of {} records", kMaxFileRecords);
  stretches.push_back(stretch);
}

std::vector<Stretch> json_lines(std::string_view text) {
  std::vector<Stretch> lines;
  for_each_line(text, [&](std::string_view line, int number) {
    if (!holds_nothing(line) && !trimmed(line).starts_with("//")) add_stretch(lines, {line, number});
  });
  return lines;
}

/// YAML reserves `---` and `...` at the start of a line, so documents can be told apart without parsing.
std::vector<Stretch> yaml_documents(std::string_view text) {
  std::vector<Stretch> documents;
  bool inside = false;
  for_each_line(text, [&](std::string_view line, int number) {
    const bool marked = is_marker(line, "---") || is_marker(line, "...");
    if (marked) inside = false;
    if (!inside) {
      if (holds_nothing(line.substr(marked ? 3 : 0)) || line.starts_with('%')) return;
      add_stretch(documents, {line, number});
      inside = true;
    }
    std::string_view& document = documents.back().text;
    document = {document.data(), std::min(line.data() + line.size() + 1, text.data() + text.size())};
  });
  return documents;
}

/// Undoes what copying from a page adds: a Markdown fence around the text, and no-break spaces in YAML.
void clean_pasted_text(std::string& text, bool is_json) {
  constexpr std::string_view kFence = "```";
  constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
  if (trimmed(text).starts_with(kFence) && trimmed(text).ends_with(kFence)) {
    text.erase(text.rfind(kFence));
    const size_t first = std::min(text.find(kFence), text.size());
    text.erase(first, text.find('\n', first) - first);
  }
  if (is_json) return;
  size_t kept = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const bool is_space = std::string_view(text).substr(at).starts_with(kNoBreakSpace);
    text[kept++] = is_space ? ' ' : text[at];
    if (is_space) ++at;
  }
  text.resize(kept);
}

/// YAML allows no tabs for indentation, since their width is open. Where nothing else indents, it is not.
void expand_indenting_tabs(std::string& text) {
  if (text.find("\n\t") == std::string::npos || text.find("\n ") != std::string::npos) return;
  std::string expanded;
  for_each_line(text, [&](std::string_view line, int /*number*/) {
    const size_t tabs = std::min(line.find_first_not_of('\t'), line.size());
    // Two columns put a key under one that follows `- `.
    expanded.append(2 * tabs, ' ').append(line.substr(tabs)) += '\n';
  });
  text = std::move(expanded);
}

/// One value spread over many lines, which would give an error for each line if read as JSON Lines.
bool is_pretty_printed(std::string_view text) {
  text = trimmed(text);
  return (text.starts_with("{\n") || text.starts_with("[\n")) && (text[2] == ' ' || text[2] == '\t');
}

Record unreadable(const std::string& file, std::string error) {
  return {.source = {file, 0}, .text = {}, .file_text = {}, .error = std::move(error)};
}

std::vector<Record> records_of_file(const std::string& file) {
  try {
    return split_records(file, read_text_file(file));
  } catch (const InvalidInput& error) {
    return {unreadable(file, error.what())};
  } catch (const std::bad_alloc&) {
    return {unreadable(file, kOutOfMemory)};
  }
}

/// Hidden files and folders are left out, and links to folders are not followed.
std::vector<std::string> files_under(const std::string& folder) {
  std::vector<std::string> files;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    std::error_code ignored;
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (is_record_file(entry->path()) && !entry->is_directory(ignored) && !entry->is_other(ignored)) {
      files.push_back(entry->path().string());
    }
  }
  if (error) reject("{}: cannot search the folder: {}", folder, error.message());
  std::sort(files.begin(), files.end());
  return files;
}

[[noreturn]] void reject_missing(const fs::path& path) {
  std::vector<std::string> neighbours;
  std::error_code error;
  for (fs::directory_iterator entry(path.has_parent_path() ? path.parent_path() : ".", error), end;
       !error && entry != end; entry.increment(error)) {
    neighbours.push_back(entry->path().filename().string());
  }
  std::sort(neighbours.begin(), neighbours.end());
  reject("{}: no such file or folder{}", path.string(), did_you_mean(path.filename().string(), neighbours));
}

bool is_other_kind(const Node& root, DocumentKind wanted) {
  const bool is_scenario = root.find("program") != nullptr;
  const bool is_rule_file = root.find("call") != nullptr || root.find("op") != nullptr;
  return is_scenario != is_rule_file && is_scenario != (wanted == DocumentKind::scenario);
}

}  // namespace

bool Document::interpret(FunctionRef<void(const Node&)> read) {
  if (state != State::ready) return false;
  try {
    read(root);
    return true;
  } catch (const InvalidAt& invalid) {
    if (invalid.line() > 0) source.line = invalid.line();
    error = invalid.what();
  } catch (const Error& invalid) {
    error = invalid.what();
  } catch (const std::bad_alloc&) {
    error = kOutOfMemory;
  }
  state = State::invalid;
  return false;
}

Document Record::open(DocumentKind wanted, std::string_view filter) const {
  Document document;
  document.source = source;
  document.name = fs::path(source.file).stem().string();
  if (!alone_in_file) document.name += fmt::format(":{}", source.line);
  const bool for_run = wanted == DocumentKind::scenario;

  document.interpret([&](const Node& root) {
    if (!error.empty()) throw InvalidInput(error);
    document.root = is_json ? parse_json(text, source.line) : parse_yaml(text, source.line);
    if (root.is_list())
      reject("found a list; give each record its own '---' document, or its own line of a .jsonl file");
    root.entries(for_run ? "a scenario" : "a rule file");
    if (const Node* name = root.find("name"); name != nullptr && !name->text("'name'").empty())
      document.name = name->text("'name'");

    if (document.name.find(filter) == std::string::npos) {
      document.state = Document::State::filtered_out;
    } else if (root.find(kBaselineKey) != nullptr) {
      if (!from_folder) reject("this is a baseline; name it after --baseline");
      document.state = Document::State::other_kind;
    } else if (is_other_kind(root, wanted)) {
      if (!from_folder)
        reject(for_run ? "this is a rule file; use 'shardsim check'" : "this is a scenario; use 'shardsim run'");
      document.state = Document::State::other_kind;
    }
  });
  return document;
}

std::vector<Record> split_records(const std::string& file, std::string text) {
  const std::string extension = extension_of(file);
  const bool is_json = extension == ".json" || extension == ".jsonl";
  clean_pasted_text(text, is_json);
  if (!is_json) expand_indenting_tabs(text);
  const auto file_text = std::make_shared<const std::string>(std::move(text));

  std::vector<Stretch> stretches;
  if (!is_json) {
    stretches = yaml_documents(*file_text);
  } else if (extension == ".jsonl" && !is_pretty_printed(*file_text)) {
    stretches = json_lines(*file_text);
  } else if (!trimmed(*file_text).empty()) {
    stretches = {{*file_text}};
  }
  if (stretches.empty()) return {unreadable(file, "the file is empty, or holds only comments")};

  std::vector<Record> records;
  records.reserve(stretches.size());
  for (const Stretch& stretch : stretches) {
    records.push_back({{file, stretch.line}, stretch.text, file_text, is_json, stretches.size() == 1});
  }
  return records;
}

std::vector<Record> find_records(const std::vector<std::string>& paths) {
  std::vector<Record> records;
  for (const std::string& path : paths) {
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    if (status.type() == fs::file_type::not_found) reject_missing(path);
    const bool is_folder = fs::is_directory(status);
    for (const std::string& file : is_folder ? files_under(path) : std::vector<std::string>{path}) {
      for (Record& record : records_of_file(file)) {
        record.from_folder = is_folder;
        records.push_back(std::move(record));
      }
    }
  }
  return records;
}

std::string read_text_file(const std::string& path) {
  const auto check_size = [](uintmax_t size) {
    if (size > kMaxFileBytes) reject("the file is larger than the limit of {} MiB", kMaxFileBytes >> 20);
  };
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rb"));
  if (!file) reject("cannot open the file: {}", std::strerror(errno));

  std::string bytes;
  std::error_code is_a_stream;
  if (const uintmax_t size = fs::file_size(path, is_a_stream); !is_a_stream) {
    check_size(size);
    bytes.reserve(size);
  }
  char block[1 << 16];
  while (const size_t count = std::fread(block, 1, sizeof block, file.get())) {
    check_size(bytes.size() + count);
    bytes.append(block, count);
  }
  if (std::ferror(file.get()) != 0) reject("cannot read the file: {}", std::strerror(errno));
  return decode_text(std::move(bytes));
}

std::string to_string(const SourceLocation& source) {
  return source.line > 0 ? fmt::format("{}:{}", source.file, source.line) : source.file;
}

}  // namespace shardsim
