// Forked ranks, for `shardsim.verify`.

#include <algorithm>
#include <cstring>
#include <tuple>

#include "python/binding/binding.hpp"
#include "python/binding/job.hpp"
#include "sim/ranks/forked.hpp"
#include "sim/ranks/heap.hpp"
#include "sim/ranks/host.hpp"
#include "sim/report/html_timeline.hpp"
#include "sim/report/html_tree.hpp"
#include "sim/report/result_text.hpp"
#include "sim/report/terminal.hpp"
#include "tensor/random.hpp"

namespace shardsim::python {
namespace {

using namespace ranks;

/// File, line, step, phase and subject.
using PlaceTuple = std::tuple<std::string, int, int, std::string, std::string>;

Place to_place(const PlaceTuple& place) {
  const auto& [file, line, step, phase, subject] = place;
  return {file, line, step, phase, subject};
}

/// Text from a dying process may be cut anywhere.
py::object lenient(const std::string& text) { return py::bytes(text).attr("decode")("utf-8", "replace"); }

py::object from_fault(const ranks::Fault& fault) {
  const auto& [failure, place, traceback] = fault;
  return py::make_tuple(std::string(to_string(failure.kind)), failure.message, failure.ranks, failure.details,
                        py::make_tuple(place.file, place.line, place.step, place.phase, place.subject),
                        lenient(traceback), lenient(timeline_figure(failure.timeline)));
}

template <class Enum>
Enum enumerator(const std::string& name, std::initializer_list<std::string_view> names) {
  const auto* const found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) reject("'{}' is none of the names that a rank may pass", name);
  return static_cast<Enum>(found - names.begin());
}

/// A buffer in Python, so that a tensor can stay where it arrived.
struct Buffer {
  Attachment bytes;
};

py::list to_buffers(std::vector<Attachment> attachments) {
  py::list buffers;
  for (Attachment& attachment : attachments) buffers.append(Buffer{std::move(attachment)});
  return buffers;
}

/// Python's contiguous buffers, held for as long as their bytes are needed.
class HeldBuffers {
 public:
  explicit HeldBuffers(const py::list& buffers) {
    for (const py::handle part : buffers) {
      const py::buffer_info& info = held_.emplace_back(part.cast<py::buffer>().request());
      views_.emplace_back(static_cast<const char*>(info.ptr), static_cast<size_t>(info.size * info.itemsize));
    }
  }

  std::span<const std::string_view> views() const { return views_; }

 private:
  std::vector<py::buffer_info> held_;
  std::vector<std::string_view> views_;
};

/// Both ends in the host: methods of one Python object.
class PythonLaunches final : public Script, public Checks {
 public:
  explicit PythonLaunches(py::object self) : self_(std::move(self)) {}

  pid_t fork() override { return self_.attr("fork")().cast<pid_t>(); }
  void run(Link& link) override { self_.attr("run")(py::cast(link, py::return_value_policy::reference)); }
  void between_rounds() override {
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  }

  void hear(int launch, int rank, Frame message) override {
    self_.attr("hear")(launch, rank, py::bytes(message.body), to_buffers(std::move(message.attachments)),
                       message.type == Frame::Type::ask);
  }
  void ended(int launch, int rank) override { self_.attr("ended")(launch, rank); }
  void reference_failed(int launch, const ranks::Fault& fault) override {
    self_.attr("reference_failed")(launch, from_fault(fault));
  }
  std::vector<Answer> answers(bool stalled) override {
    std::vector<Answer> all;
    for (const py::handle answer : self_.attr("answers")(stalled)) {
      auto [launch, rank, message, buffers] = answer.cast<std::tuple<int, int, Bytes, py::list>>();
      Answer& made = all.emplace_back(Answer{launch, rank, std::move(message)});
      const HeldBuffers held(buffers);
      for (const std::string_view bytes : held.views()) made.attachments.push_back(std::make_shared<Bytes>(bytes));
    }
    return all;
  }
  bool awaits_reference() override { return self_.attr("awaits_reference")().cast<bool>(); }
  bool failed() override { return self_.attr("failed")().cast<bool>(); }

 private:
  py::object self_;
};

py::object host(const py::object& launches, const std::vector<int>& sizes, double timeout, const std::string& scratch,
                bool alone) {
  PythonLaunches both(launches);
  const std::unique_ptr<Transport> own = single_process_transport();
  const Hosted hosted = host_ranks(alone ? *own : assembled_processes(), {sizes, timeout, scratch}, both, both);
  py::list lines;
  for (const LineTraffic& line : hosted.lines) {
    lines.append(py::make_tuple(line.call, line.file, line.line, line.count, line.traffic));
  }
  return py::make_tuple(hosted.fault ? from_fault(*hosted.fault) : py::none(), lines, hosted.collectives);
}

/// `address` is that of the elements, densely laid out, or 0 where the rank gives none.
int64_t post(Link& link, int group, const std::string& kind, const std::string& op, int64_t peer, int64_t tag,
             uintptr_t address, const std::vector<int64_t>& shape, const std::string& dtype,
             const std::vector<int64_t>& send_splits, const std::vector<int64_t>& receive_splits,
             const std::string& agreed, const std::string& name, const std::string& activity, const PlaceTuple& place) {
  GroupCall call{.kind = enumerator<GroupCall::Kind>(
                     kind, {"all_reduce", "all_gather", "reduce_scatter", "all_to_all", "broadcast", "shift", "reduce",
                            "gather", "scatter", "send", "recv", "barrier"}),
                 .op = enumerator<ReduceOp>(op, {"sum", "avg", "max", "min", "product", "band", "bor", "bxor"}),
                 .peer = peer,
                 .send_splits = Shape(send_splits.begin(), send_splits.end()),
                 .receive_splits = Shape(receive_splits.begin(), receive_splits.end()),
                 .tag = tag,
                 .signature = hash_text(agreed)};
  Tensor input;
  if (call.kind != GroupCall::Kind::barrier) {
    const Tensor meta = call.meta = Tensor::meta(Shape(shape.begin(), shape.end()), parse_dtype(dtype).value());
    if (meta.numel() == 0) input = Tensor::empty(meta.shape(), meta.dtype());
    if (meta.numel() > 0 && address != 0)
      input = Tensor::borrow(reinterpret_cast<void*>(address), nullptr, meta.shape(), meta.strides(), meta.dtype());
  }
  const py::gil_scoped_release release;
  return link.post(group, std::move(call), input, {name, activity, to_place(place)});
}

/// Writes `bytes` of the result, from `offset` on, to `address`.
void copy_out(const Link::Completion& done, uintptr_t address, int64_t offset, int64_t bytes) {
  const int64_t held = done.result.defined() ? done.result.bytes() : 0;
  if (offset + bytes > held) refuse("the call gives {} bytes, which do not fill its output", held);
  if (bytes > 0) std::memcpy(reinterpret_cast<void*>(address), done.result.data() + offset, static_cast<size_t>(bytes));
}

template <class Request>
auto unlocked(const Request& request) {
  const py::gil_scoped_release release;
  return request();
}

}  // namespace

void bind_ranks(py::module_& module) {
  using Unlocked = py::call_guard<py::gil_scoped_release>;
  py::class_<Buffer>(module, "Buffer", py::buffer_protocol()).def_buffer([](Buffer& buffer) {
    // PyTorch warns of a buffer that says it is read-only.
    return py::buffer_info(reinterpret_cast<uint8_t*>(const_cast<char*>(buffer.bytes->data())),
                           std::ssize(*buffer.bytes));
  });
  py::class_<Link::Completion>(module, "Completion")
      .def_readonly("ticket", &Link::Completion::ticket)
      .def_readonly("source", &Link::Completion::source)
      .def("copy_out", &copy_out);
  py::class_<Link>(module, "Link")
      .def_property_readonly("socket", &Link::socket)
      .def_property_readonly("launch", &Link::launch)
      .def_property_readonly("rank", &Link::rank)
      .def_property_readonly("is_dismissed", &Link::is_dismissed)
      .def("add_group", &Link::add_group)
      .def("post", &post)
      .def(
          "wait", [](Link& link, int64_t ticket, const PlaceTuple& place) { link.wait(ticket, to_place(place)); },
          Unlocked())
      .def("poll", &Link::poll, Unlocked())
      .def("take_completions", &Link::take_completions)
      .def("tell",
           [](Link& link, std::string_view message, const py::list& attachments) {
             const HeldBuffers held(attachments);
             unlocked([&] { link.tell(message, held.views()); });
           })
      .def("ask",
           [](Link& link, std::string_view message, const py::list& attachments) {
             const HeldBuffers held(attachments);
             Frame answer = unlocked([&] { return link.ask(message, held.views()); });
             return py::make_tuple(py::bytes(answer.body), to_buffers(std::move(answer.attachments)));
           })
      .def("store",
           [](Link& link, const std::string& op, const std::string& key, const Bytes& value, const Bytes& expected,
              const PlaceTuple& place) {
             const auto known = enumerator<StoreRequest::Op>(
                 op, {"set", "get", "add", "append", "compare_set", "check", "erase", "count"});
             return py::bytes(unlocked([&] { return link.store({known, key, value, expected, to_place(place)}); }));
           })
      .def("end", [](Link& link, const std::string& how, const std::string& message, const std::string& traceback,
                     const PlaceTuple& place) {
        link.end({enumerator<Ending::How>(how, {"finished", "exited", "stopped", "raised", "misused", "unsupported"}),
                  message, traceback, to_place(place)});
      });
  module.def("host_ranks", &host);
  module.def("keep_freed_memory", &keep_freed_memory);
  module.def("stack_signal", &stack_signal);
  module.def("job_process", [] { return processes().process(); });
  module.def("broadcast_number", [](int number) { return std::stoi(processes().broadcast(std::to_string(number))); });
  module.def("module_tree_figure",
             [](decltype(ModuleTree::layouts) layouts, std::string culprit, std::vector<std::string> spoiled) {
               return module_tree_figure({std::move(layouts), std::move(culprit), std::move(spoiled)});
             });
  module.def("format_bytes", &format_bytes);
  module.def("labelled_lines", &labelled_lines);
}

}  // namespace shardsim::python
