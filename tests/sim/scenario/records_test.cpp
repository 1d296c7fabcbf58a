#include "sim/scenario/records.hpp"

#include <cmath>

#include "sim/scenario/fields.hpp"
#include "sim/scenario/limits.hpp"
#include "sim/scenario/text.hpp"
#include "tests/scratch_folder.hpp"
#include "tests/text_assertions.hpp"

namespace shardsim {
namespace {

using State = Document::State;

std::vector<Document> open_all(const std::vector<Record>& records, DocumentKind kind = DocumentKind::scenario,
                               std::string_view filter = {}) {
  std::vector<Document> documents;
  for (const Record& record : records) documents.push_back(record.open(kind, filter));
  return documents;
}

TEST(Node, YamlAndJsonGiveTheSameTree) {
  const std::string json = R"({"a": [1, -2.5, 1e-06, true, null], "y": "no", "b": {"c": "<\"é\">"}})";
  EXPECT_EQ(to_json(parse_json(json)), json);
  EXPECT_EQ(to_json(parse_yaml("a: [1, -2.5, 1e-6, true, ~]\ny: no\nb:\n  c: '<\"é\">'\n")), json);
}

TEST(Node, KnowsItsLine) {
  const Node json = parse_json("{\n \"a\": 1\n,\n \"b\": [\n  2\n ]\n}", 10);
  EXPECT_EQ(json.find("a")->line(), 11);
  EXPECT_EQ(json.find("b")->items("")[0].line(), 14);
  const Node yaml = parse_yaml("a: 1\n\nb:\n  - 2\n", 10);
  EXPECT_EQ(yaml.entries("")[1].line, 12);
  EXPECT_EQ(yaml.find("b")->items("")[0].line(), 13);
}

TEST(Node, ReadsSpecialFloatsAsEachFormatSpellsThem) {
  for (const Node& list : {parse_json(R"([NaN, -Infinity, "inf", "NaN \" Infinity"])"),
                           parse_yaml("[.nan, -.inf, inf, 'NaN \" Infinity']")}) {
    const std::vector<Node>& items = list.items("");
    EXPECT_TRUE(std::isnan(items[0].number("").to_double()));
    EXPECT_EQ(items[1].number("").to_double(), -INFINITY);
    EXPECT_EQ(items[2].number("").to_double(), INFINITY);
    EXPECT_EQ(items[3].text(""), "NaN \" Infinity");
  }
}

TEST(Node, KeepsIntegersExactAndNumbersAsTyped) {
  EXPECT_EQ(parse_json("9007199254740993").integer(""), 9007199254740993);
  EXPECT_EQ(parse_yaml("-9223372036854775808").integer(""), INT64_MIN);
  EXPECT_EQ(parse_yaml("1_000").integer(""), 1000);
  EXPECT_EQ(parse_yaml("1e6").integer(""), 1000000);
  EXPECT_EQ(parse_yaml("1.10").text(""), "1.10");
  EXPECT_TRUE(rejected_at(1, "leading zero", [] { parse_yaml("010").integer("a size"); }));
  EXPECT_TRUE(rejected_at(1, "whole number", [] { parse_yaml("2.5").integer("a size"); }));
}

TEST(Node, ReadsTheNumbersOfYaml) {
  EXPECT_EQ(to_json(parse_yaml("[0x10, 0xE, -0xff, 0o10, 0b10, 1e-400, -1e400, 0x, 0x-1, 0o8, 1e]")),
            R"([16, 14, -255, 8, 2, 0.0, "-inf", "0x", "0x-1", "0o8", "1e"])");
  EXPECT_EQ(read_shape(parse_yaml("[0x10, 0o10]")), (Shape{16, 8}));
  EXPECT_EQ(read_shape(parse_yaml("0x4")), (Shape{0, 4}));
  EXPECT_EQ(read_mesh(parse_yaml("0x10")).size(), 16);
}

TEST(Node, TakesWhatPyTorchPrintsWithoutQuotes) {
  const Node node = parse_yaml(
      "{a: [MaskP(sum, torch.Size([8, 4]), 0), R], b: [S(0)[1], S(0)[0]], c: torch.Size([4, 2]), d: 'f(x)[0]'}");
  EXPECT_EQ(to_string(read_placements(*node.find("a"))), "[MaskP, R]");
  EXPECT_EQ(to_json(*node.find("b")), R"(["S(0)[1]", "S(0)[0]"])");
  EXPECT_EQ(read_shape(*node.find("c")), (Shape{4, 2}));
  EXPECT_EQ(node.find("d")->text(""), "f(x)[0]");
}

TEST(Node, NamesTheLineAndCauseOfBadText) {
  EXPECT_TRUE(rejected_at(3, "duplicate key 'a', first given on line 1", [] { parse_yaml("a: 1\nb: 2\na: 3\n"); }));
  EXPECT_TRUE(rejected_at(2, "duplicate key 'a'", [] { parse_json("{\"a\": 1,\n\"a\": 2}"); }));
  EXPECT_TRUE(rejected_at(2, "not valid JSON at column 6", [] { parse_json("{\"a\": 1,\n\"b\": }"); }));
  EXPECT_TRUE(rejected_at(2, ".jsonl", [] { parse_json("{}\n{}"); }));
  EXPECT_TRUE(rejected_at(2, "a comma follows the last item", [] { parse_json("[1,\n]"); }));
  EXPECT_TRUE(rejected_at(2, "tab", [] { parse_yaml("a:\n\tb: 1\n"); }));
  EXPECT_TRUE(rejected_at(1, "not closed", [] { parse_yaml("a: [1, 2\n"); }));
  EXPECT_TRUE(rejected_at(2, "control character", [] { parse_yaml("a: 1\n\x04\nb: 2\n"); }));
  EXPECT_TRUE(rejected_at(2, "indentation", [] { parse_yaml("  a: 1\nb: 2\n"); }));
}

TEST(Node, KeepsParenthesesWholeInsideBrackets) {
  EXPECT_EQ(to_json(parse_yaml("{a: (2, 2, 2, 2), b: [y = f(p, q), _S(0, 2)R, x], c: (open, d: shut)}")),
            R"json({"a": "(2, 2, 2, 2)", "b": ["y = f(p, q)", "_S(0, 2)R", "x"], "c": "(open", "d": "shut)"})json");
}

TEST(Node, FollowsAliasesAndMerges) {
  EXPECT_EQ(to_json(*parse_yaml("a: &w {shape: [2], dtype: int8}\nb: {<<: *w, dtype: bool}\n").find("b")),
            R"({"dtype": "bool", "shape": [2]})");
  EXPECT_TRUE(rejected_at(1, "inside the value that it names", [] { parse_yaml("a: &a [*a]"); }));
}

TEST(Node, RefusesInputPastTheLimits) {
  const auto nested = [](int depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  for (const auto parse : {parse_json, parse_yaml}) {
    EXPECT_TRUE(parse(nested(kMaxNesting), 1).is_list());
    EXPECT_TRUE(rejected_at(1, "limit of 100 levels", [&] { parse(nested(100000), 1); }));
  }
  std::string doubling = "[&a0 [x]";
  for (int i = 1; i < 60; ++i) doubling += fmt::format(", &a{0} [*a{1}, *a{1}]", i, i - 1);
  EXPECT_TRUE(rejected_at(1, "aliases expand past the limit", [&] { parse_yaml(doubling + "]"); }));
  EXPECT_TRUE(rejected_at(1, "limit of 8 MiB", [] { parse_yaml(std::string(kMaxYamlDocumentBytes + 1, ' ')); }));
}

TEST(Text, IsDecodedHoweverItWasSaved) {
  using namespace std::string_literals;
  EXPECT_EQ(decode_text("\xEF\xBB\xBF"
                        "a\r\nb\rc"),
            "a\nb\nc");
  EXPECT_EQ(decode_text("\xFF\xFE"
                        "a\0\xE9\0\r\0\n\0\x3D\xD8\x00\xDE"s),
            "aé\n\U0001F600");
  EXPECT_EQ(decode_text("\xFE\xFF\0a\x20\xAC"s), "a€");
  EXPECT_EQ(decode_text("a\0b\0"s), "ab");
  EXPECT_EQ(decode_text("\0a\0b"s), "ab");
  // Half a surrogate pair costs no other character, however much follows.
  std::string saved = "a\0\x3D\xD8\n\0\x00\xDC"s;
  for (int i = 0; i < 50000; ++i) saved += "b\0"s;
  EXPECT_EQ(decode_text(saved), "a\n" + std::string(50000, 'b'));
  EXPECT_THROW(decode_text("PK\3\4\0\0"s), InvalidInput);
}

TEST(Records, OneBadRecordLeavesTheOthersReadable) {
  for (const auto& records : {split_records("s.jsonl", "{\"name\": \"a\"}\n\n{\"name\": [\n\n{}\n"),
                              split_records("s.yaml", "name: a\n---\nname: [\n--- # comment\nmesh: 2\n...\n---\n")}) {
    const std::vector<Document> documents = open_all(records);
    ASSERT_EQ(documents.size(), 3U);
    EXPECT_EQ(documents[0].name, "a");
    EXPECT_EQ(documents[1].state, State::invalid);
    EXPECT_EQ(documents[1].source.line, 3);
    EXPECT_EQ(documents[2].state, State::ready);
    EXPECT_EQ(documents[2].name, "s:5");
  }
}

TEST(Records, PastedTextIsCleanedAndKeepsItsLines) {
  const Document yaml = open_all(split_records("s.yaml", "```yaml\nname:\u00A0pasted\n```\n")).at(0);
  EXPECT_EQ(yaml.name, "pasted");
  EXPECT_EQ(yaml.source.line, 2);
  EXPECT_EQ(open_all(split_records("s.json", "```\n{\"name\": \"a\u00A0b\"}\n```")).at(0).name, "a\u00A0b");

  const std::vector<Document> list = open_all(split_records("s.jsonl", "[\n  {},\n  {}\n]\n"));
  ASSERT_EQ(list.size(), 1U);
  EXPECT_TRUE(holds(list[0].error, "found a list"));
}

TEST(Records, TabsMayIndentWhereNoSpacesDo) {
  const auto open = [](const char* text) { return open_all(split_records("s.yaml", text)).at(0); };
  EXPECT_EQ(to_json(open("a:\n\t- b: 1\n\t\tc: |\n\t\t\tx\n").root), R"({"a": [{"b": 1, "c": "x\n"}]})");
  EXPECT_TRUE(holds(open("a:\n  b: 1\n\tc: 2\n").error, "tab"));
}

TEST(Records, AnEmptyFileIsInvalid) {
  for (const char* file : {"s.yaml", "s.json", "s.jsonl"})
    EXPECT_TRUE(holds(open_all(split_records(file, "\n \n")).at(0).error, "empty"));
  EXPECT_TRUE(holds(open_all(split_records("s.yaml", "# later\n---\n")).at(0).error, "only comments"));
}

TEST(Records, FoldersAreSearchedInOrderAndOtherKindsLeftOut) {
  const ScratchFolder folder;
  folder.write("b.yml", "program: x");
  folder.write("a/deep.JSON", R"({"program": "x"})");
  const std::string rules = folder.write("c.yaml", "call: x");
  folder.write("known.json", R"({"shardsim_baseline": 1})");
  folder.write(".hidden/d.yaml", "program: x");
  folder.write("notes.txt", "text");

  const std::vector<Record> records = find_records({folder.root()});
  const std::vector<Document> documents = open_all(records);
  ASSERT_EQ(documents.size(), 4U);
  EXPECT_EQ(documents[0].name, "deep");
  EXPECT_EQ(documents[1].name, "b");
  EXPECT_EQ(documents[2].state, State::other_kind);
  EXPECT_EQ(documents[3].state, State::other_kind);
  EXPECT_EQ(open_all(records, DocumentKind::rule_file)[1].state, State::other_kind);
  EXPECT_EQ(open_all(records, DocumentKind::rule_file)[2].state, State::ready);
  EXPECT_EQ(open_all(records, DocumentKind::scenario, "ee")[0].state, State::ready);
  EXPECT_EQ(open_all(records, DocumentKind::scenario, "ee")[1].state, State::filtered_out);
  EXPECT_TRUE(holds(open_all(find_records({rules}))[0].error, "use 'shardsim check'"));
  EXPECT_THROW(find_records({folder.path("missing.yaml")}), InvalidInput);
}

TEST(Records, AFilePastTheLimitIsRefusedUnread) {
  const ScratchFolder folder;
  const std::string path = folder.write("big.jsonl", "");
  std::filesystem::resize_file(path, kMaxFileBytes + 1);
  EXPECT_TRUE(holds(open_all(find_records({path})).at(0).error, "limit of 256 MiB"));
}

}  // namespace
}  // namespace shardsim
