// The program's commands, and its reports for commands that are written in Python.

#include "cli/commands.hpp"

#include <map>

#include "python/binding/binding.hpp"
#include "python/binding/job.hpp"
#include "sim/report/html_figures.hpp"
#include "sim/report/report.hpp"
#include "sim/runtime/wire.hpp"
#include "tensor/parallel.hpp"

namespace shardsim::python {
namespace {

using namespace pybind11::literals;
using Pairs = std::vector<std::pair<std::string, std::string>>;
using Tables = std::vector<std::pair<std::string, std::vector<std::vector<std::string>>>>;

/// A file's name or a record may hold bytes that are no UTF-8.
py::object to_str(std::string_view text) {
  return py::reinterpret_steal<py::object>(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

py::dict to_dict(const Outcome& outcome, bool known) {
  const Row& row = outcome.row;
  py::list findings;
  for (const std::string& finding : row.findings) findings.append(to_str(finding));
  return py::dict("status"_a = to_str(to_string(row.status)), "known"_a = known, "json"_a = to_str(outcome.json),
                  "text"_a = to_str(outcome.text + outcome.error_text), "message"_a = to_str(row.message),
                  "details"_a = to_str(row.details), "findings"_a = findings,
                  "location"_a = to_str(to_string(SourceLocation{row.file, row.line})));
}

/// Runs the command that `arguments` spell on `sources`, and gives its outcomes. With `spread` all processes take part.
py::list run_command(PythonRegistry& registry, const std::vector<std::string>& arguments,
                     std::vector<cli::Embedding::Source> sources, bool spread,
                     const std::map<std::string, Pairs>& unchecked) {
  const cli::Options options = cli::parse_embedded_command(arguments);
  WireWriter collected;
  Bytes outcomes;
  registry.run_engine([&] {
    const std::unique_ptr<Transport> alone = single_process_transport();
    Transport& job = spread ? assembled_processes() : *alone;
    cli::Embedding embedding{std::move(sources), [&](const Outcome& outcome, bool known) {
                               pack_outcome(collected, outcome);
                               collected.integer(known ? 1 : 0);
                             }};
    for (const auto& [file, entries] : unchecked) {
      for (const auto& [subject, reason] : entries) embedding.unchecked[file].push_back({subject, reason});
    }
    // Threads that take turns at the interpreter's lock need two to three times as long as one.
    embedding.one_at_a_time = !registry.ops().users_ops().empty();
    // Ends the work after Ctrl-C, or a callback's exception. One process of several cannot leave on its own.
    if (job.processes() == 1) {
      embedding.between_records = [&] {
        registry.call_python([] {
          if (PyErr_CheckSignals() != 0) throw py::error_already_set();
        });
      };
    }
    struct RestoredThreads {
      int count = thread_count();
      ~RestoredThreads() { set_thread_count(count); }
    };
    std::optional<RestoredThreads> restored;
    if (options.threads) restored.emplace();
    cli::dispatch(options, registry.ops(), job, &embedding);
    outcomes = job.broadcast(collected.take());
  });
  py::list rows;
  for (WireReader wire(outcomes); !wire.at_end();) {
    const Outcome outcome = unpack_outcome(wire);
    rows.append(to_dict(outcome, wire.integer() != 0));
  }
  return rows;
}

std::unique_ptr<Report> make_report(const py::kwargs& given) {
  const auto text = [&](const char* key) { return given[key].cast<std::string>(); };
  const auto stream = [&](const char* key) {
    return [write = py::object(given[key])](std::string_view printed) { write(to_str(printed)); };
  };
  return std::make_unique<Report>(ReportOptions{.json = given["json"].cast<bool>(),
                                                .files = {text("junit"), text("baseline"), text("write_baseline")},
                                                .html = text("html"),
                                                .name = text("name"),
                                                .noun = text("noun"),
                                                .summary = ReportOptions::Summary::always,
                                                .fail_unchecked = given["fail_unchecked"].cast<bool>(),
                                                .inputs = given["inputs"].cast<std::vector<std::string>>(),
                                                .out = stream("out"),
                                                .error = stream("error")});
}

Row::Status status_named(const std::string& name) {
  for (const Row::Status status : {Row::Status::pass, Row::Status::fail, Row::Status::invalid, Row::Status::untested}) {
    if (to_string(status) == name) return status;
  }
  reject("a status is pass, fail, invalid or untested, not '{}'", name);
}

bool add_outcome(Report& report, const py::kwargs& given) {
  const auto text = [&](const char* key) { return given[key].cast<std::string>(); };
  Outcome outcome{.row = {.name = text("name"),
                          .file = text("file"),
                          .line = given["line"].cast<int>(),
                          .status = status_named(text("status")),
                          .findings = given["findings"].cast<std::vector<std::string>>(),
                          .message = text("message"),
                          .details = text("details"),
                          .seconds = given["seconds"].cast<double>()},
                  .text = indented(text("text"), "")};
  for (auto& [subject, reason] : given["unchecked"].cast<Pairs>())
    outcome.row.unchecked.push_back({std::move(subject), std::move(reason)});
  outcome.html = text("figure");
  for (const auto& [title, rows] : given["tables"].cast<Tables>()) outcome.html += html_table(title, rows);
  set_json(outcome, parse_json(text("data")));
  return report.add(std::move(outcome));
}

}  // namespace

void bind_commands(py::module_& module) {
  module.def("run_command", &run_command);
  py::class_<Report>(module, "Report")
      .def(py::init(&make_report))
      .def("add", &add_outcome)
      .def("finish", &Report::finish);
}

}  // namespace shardsim::python
