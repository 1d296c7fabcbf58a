#include "sim/ranks/link.hpp"

#include <unistd.h>

#include <cstdlib>
#include <utility>

namespace shardsim::ranks {

using Type = Frame::Type;

int Link::add_group(const std::vector<int>& ranks, const std::string& name) {
  groups_.emplace_back(ranks, name);
  WireWriter out;
  out.ranks(ranks);
  out.text(name);
  send(Type::group, out.take());
  return static_cast<int>(groups_.size()) - 1;
}

int64_t Link::post(int group, GroupCall call, const Tensor& input, const Label& label) {
  call.group = groups_.at(static_cast<size_t>(group));
  // Here, so that a refusal is raised in the script.
  call = checked(std::move(call), rank_);
  WireWriter out;
  out.integer(++tickets_);
  out.integer(group);
  write_call(out, call);
  out.text(label.name);
  out.text(label.activity);
  write_place(out, label.place);
  out.tensor(contributes(call, call.group.position_of(rank_)) ? input : Tensor());
  send(Type::post, out.take());
  return tickets_;
}

void Link::wait(int64_t ticket, const Place& place) {
  WireWriter out;
  out.integer(ticket);
  write_place(out, place);
  request(Type::wait, out.take());
}

void Link::poll() { request(Type::poll, {}); }

std::vector<Link::Completion> Link::take_completions() { return std::exchange(completions_, {}); }

void Link::tell(std::string_view message, std::span<const std::string_view> attachments) {
  send(Type::tell, message, attachments);
}

Frame Link::ask(std::string_view message, std::span<const std::string_view> attachments) {
  send(Type::ask, message, attachments);
  return receive_reply();
}

Bytes Link::store(const StoreRequest& request) { return this->request(Type::store, encode(request)); }

void Link::end(const Ending& ending) {
  send(Type::end, encode(ending));
  _exit(EXIT_SUCCESS);
}

void Link::send(Type type, std::string_view body, std::span<const std::string_view> attachments) const {
  if (!send_frame(socket_, type, body, attachments)) _exit(EXIT_FAILURE);
}

Bytes Link::request(Type type, std::string_view body) {
  send(type, body);
  return receive_reply().body;
}

Frame Link::receive_reply() {
  Frame reply;
  if (AttachmentPool none; !receive_frame(socket_, reply, none)) _exit(EXIT_FAILURE);
  WireReader in(reply.body);
  Bytes answer = in.text();
  dismissed_ = in.integer() != 0;
  while (!in.at_end()) completions_.push_back({in.integer(), static_cast<int>(in.integer()), in.tensor()});
  reply.body = std::move(answer);
  return reply;
}

Bytes encode_reply(std::string_view answer, bool dismisses, const std::vector<Link::Completion>& completions) {
  WireWriter out;
  out.text(answer);
  out.integer(dismisses ? 1 : 0);
  for (const Link::Completion& completion : completions) {
    out.integer(completion.ticket);
    out.integer(completion.source);
    out.tensor(completion.result);
  }
  return out.take();
}

}  // namespace shardsim::ranks
