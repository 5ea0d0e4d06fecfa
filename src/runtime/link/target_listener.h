#pragma once

#include "runtime/protocol/agent_messages.h"

namespace covey {

// Where a target reports. It may be called from within the target's own methods.
class TargetListener {
 public:
  virtual ~TargetListener() = default;

  virtual void on_event(Event event) = 0;
  virtual void on_output(const Output& source, std::string_view bytes) = 0;
  virtual void on_findings(const Findings& findings) = 0;
  // Unlike an event, which may wait its turn, this has been recorded when it returns.
  virtual void on_agent_found(const ReplicaRun& run) = 0;

  // How many supervisors the job has had before this one, and how much of a stream they stored.
  virtual int generation() const = 0;
  virtual uint64_t stored_earlier(const Output& source) = 0;

  // Passes on what they did not store of `bytes`, which are at `offset` in their stream.
  void on_output_at(const Output& source, uint64_t offset, std::string_view bytes) {
    const uint64_t stored = generation() > 0 ? stored_earlier(source) : 0;
    const uint64_t known = stored - std::min(stored, offset);
    if (bytes.empty() || known < bytes.size())
      on_output(source, bytes.substr(bytes.empty() ? 0 : known));
  }
};

// For a part of a target that has to see some reports first.
class ForwardingListener : public TargetListener {
 public:
  explicit ForwardingListener(TargetListener& next) : next_(next) {}

  void on_event(Event event) override { next_.on_event(std::move(event)); }
  void on_output(const Output& source, std::string_view bytes) override {
    next_.on_output(source, bytes);
  }
  void on_findings(const Findings& findings) override { next_.on_findings(findings); }
  void on_agent_found(const ReplicaRun& run) override { next_.on_agent_found(run); }
  int generation() const override { return next_.generation(); }
  uint64_t stored_earlier(const Output& source) override { return next_.stored_earlier(source); }

 protected:
  TargetListener& next_;
};

}  // namespace covey
