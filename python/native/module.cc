// covey._native: lines, tickets and inboxes for Python. _native.pyi says what each is for.

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <sys/prctl.h>

#include <csignal>

#include "base/error.h"
#include "buffers.h"
#include "pool/lines/listener.h"
#include "pool/transport/dial.h"
#include "waiting.h"

namespace covey::pool {
namespace {

using namespace nb::literals;

// Owners of shared objects. nanobind's own shared_ptr would take the GIL on the hub's thread.
struct InboxObject {
  std::shared_ptr<Inbox> inbox = make_served<Inbox>();
  std::vector<std::shared_ptr<CallerListener>> listeners;
};
struct LineObject {
  std::shared_ptr<Line> line;
};
struct TicketObject {
  std::shared_ptr<Ticket> ticket;
};

// A signal that comes just before a wait is noticed after this long.
constexpr int kSignalCheckMilliseconds = 200;

Duration duration_of(double seconds) {
  return std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds));
}

template <class Dial>
void attach_dialled(Line& line, const Dial& dial) {
  without_gil([&] {
    try {
      line.attach(dial());
    } catch (Broken& broken) {
      line.close(std::move(broken));
    }
  });
}

template <class Send>
void send_content(nb::handle data, nb::handle buffers, const Send& send) {
  if (nb::isinstance<Blob>(data)) {
    send(Line::Content{.blob = nb::cast<const Blob&>(data).memory});
    return;
  }
  const Borrowed borrowed(data, buffers);
  const auto send_parts = [&] { send(Line::Content{borrowed.parts()}); };
  borrowed.size() < kWorthSharing ? send_parts() : without_gil(send_parts);
}

bool await(const Ticket& ticket, std::optional<double> timeout) {
  Line& line = *ticket.line();
  if (ticket.is_done() || line.is_inherited()) return true;
  return wait_in_steps(timeout, kSignalCheckMilliseconds, [&](int milliseconds) {
    line.wait(ticket, milliseconds);
    return ticket.is_done();
  });
}

nb::object answer_of(Ticket& ticket) {
  if (!ticket.is_done() || !ticket.answer()) return nb::none();
  const Message& answer = *ticket.answer();
  return nb::make_tuple(answer.kind == Kind::kReply, data_of(answer), buffers_of(answer));
}

nb::object take(Inbox& inbox, std::optional<double> timeout) {
  if (inbox.is_inherited()) throw Error("this belongs to the process that this one is a fork of");
  std::optional<Delivery> taken = inbox.take_if_any();
  const auto step = [&](int milliseconds) {
    return (taken = inbox.take(milliseconds)).has_value();
  };
  if (!taken) wait_in_steps(timeout, -1, step);
  if (!taken) return nb::none();
  nb::object line = taken->line ? nb::cast(LineObject{taken->line}) : nb::none();
  if (!taken->message) return nb::make_tuple(line, -1, taken->token, nb::bytes(""), nb::none());
  const Message& message = *taken->message;
  return nb::make_tuple(line, static_cast<int>(message.kind), message.id, data_of(message),
                        buffers_of(message));
}

void bind_inbox(const nb::module_& module) {
  nb::class_<InboxObject>(module, "Inbox")
      .def(nb::init<>())
      .def(
          "take",
          [](const InboxObject& self, std::optional<double> timeout) {
            return take(*self.inbox, timeout);
          },
          "timeout"_a = nb::none())
      .def("post",
           [](const InboxObject& self, uint64_t token) { self.inbox->deliver({.token = token}); })
      .def("listen", [](InboxObject& self, int fd, const std::string& key, const std::string& name,
                        double silence) {
        self.listeners
            .emplace_back(make_served<CallerListener>(Fd(fd), Credentials{key, name},
                                                      duration_of(silence), self.inbox))
            ->start();
      });
}

void bind_line(const nb::module_& module) {
  nb::class_<LineObject>(module, "Line")
      .def("__init__",
           [](LineObject* self, const InboxObject& inbox, bool talks) {
             new (self) LineObject{
                 make_served<Line>(inbox.inbox, talks ? Line::Use::kTalking : Line::Use::kAsking)};
           })
      .def("dial_head",
           [](const LineObject& self, const std::string& address, const std::string& key,
              double silence, int attempt) {
             attach_dialled(*self.line,
                            [&] { return dial_head(address, key, duration_of(silence), attempt); });
           })
      .def("dial_actor",
           [](const LineObject& self, const std::string& key, const std::string& name,
              const std::string& host, int port, double silence) {
             attach_dialled(*self.line, [&] {
               return dial_actor({key, name}, host, port, duration_of(silence));
             });
           })
      .def("inherit",
           [](const LineObject& self, int fd) { self.line->attach(inherited_stream(Fd(fd))); })
      .def("break_after", [](const LineObject& self,
                             double silence) { self.line->break_after(duration_of(silence)); })
      .def(
          "send",
          [](const LineObject& self, uint8_t kind, uint64_t id, nb::handle data,
             nb::handle buffers) {
            send_content(data, buffers, [&](const Line::Content& content) {
              self.line->send(static_cast<Kind>(kind), id, content);
            });
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def(
          "ask",
          [](const LineObject& self, uint8_t kind, nb::handle data, nb::handle buffers,
             bool will_wait) {
            std::shared_ptr<Ticket> ticket;
            send_content(data, buffers, [&](const Line::Content& content) {
              ticket = self.line->ask(static_cast<Kind>(kind), content, will_wait);
            });
            return ticket ? nb::cast(TicketObject{std::move(ticket)}) : nb::none();
          },
          nb::arg(), nb::arg(), nb::arg().none(), nb::arg())
      .def("close",
           [](const LineObject& self, const std::string& reason) { self.line->close({reason}); })
      .def("drain",
           [](const LineObject& self, double seconds) {
             without_gil([&] { self.line->drain(static_cast<int>(seconds * 1000)); });
           })
      .def_prop_ro("is_busy", [](const LineObject& self) { return self.line->is_busy(); })
      .def_prop_ro("failure", [](const LineObject& self) -> nb::object {
        const std::optional<Broken> failure = self.line->failure();
        if (!failure) return nb::none();
        return nb::make_tuple(failure->reason, failure->is_refusal);
      });
}

void bind_ticket(const nb::module_& module) {
  nb::class_<TicketObject>(module, "Ticket")
      .def(
          "wait",
          [](const TicketObject& self, std::optional<double> timeout) {
            return await(*self.ticket, timeout);
          },
          nb::arg().none())
      .def("answer", [](const TicketObject& self) { return answer_of(*self.ticket); })
      .def("notify", [](const TicketObject& self, const InboxObject& inbox, uint64_t token) {
        self.ticket->line()->notify(*self.ticket, inbox.inbox, token);
      });
}

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    PyErr_SetString(PyExc_OSError, error.what());
  }
}

}  // namespace
}  // namespace covey::pool

NB_MODULE(_native, module) {
  using namespace covey::pool;
  // Daemon threads hold objects until the process ends.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate_error);
  bind_buffers(module);
  bind_inbox(module);
  bind_line(module);
  bind_ticket(module);
  module.def("prepare_tls", covey::PskSession::prepare);
  module.def("adopt_orphans", [] { prctl(PR_SET_CHILD_SUBREAPER, 1); });
  module.def("die_with_parent", [] { prctl(PR_SET_PDEATHSIG, SIGKILL); });
}
