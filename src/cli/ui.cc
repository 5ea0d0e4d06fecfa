#include <unistd.h>

#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"
#include "cli/commands.h"
#include "cli/jobs.h"
#include "cli/terminal.h"
#include "runtime/store/store.h"
#include "system/os/file.h"
#include "system/os/process.h"
#include "system/os/system.h"

namespace covey {
namespace {

std::string escaped_for_html(const std::string& text) {
  return replace_all(replace_all(replace_all(text, "&", "&amp;"), "\"", "&quot;"), "<", "&lt;");
}

// Other users can read a command line, so a desktop's browser is given a private file that leads
// on. $BROWSER gets the link itself: editors set it to reach a browser on another machine.
bool open_browser(const std::string& link) {
  Strings command = split(trim(get_env("BROWSER").value_or("")), ' ');
  if (!command.empty()) {
    command.push_back(link);
  } else if (get_env("DISPLAY") || get_env("WAYLAND_DISPLAY")) {
    Store store(default_home());
    store.create_home();
    command = {"xdg-open", store.home() + "/dashboard.html"};
    write_file(command.back(),
               format("<!doctype html><meta http-equiv=refresh content=\"0;url={}\">\n",
                      escaped_for_html(link)));
  } else {
    return false;
  }
  try {
    spawn({.argv = command, .environment = current_environment(), .detached = true});
    return true;
  } catch (const SpawnError& error) {
    print_remark(error.what());
    return false;
  }
}

class UiCommand final : public CliCommand {
 public:
  std::vector<Argument> arguments() override {
    return {
        {"--port", &port_, "The port on 127.0.0.1; 0 picks one (default: the last, or 8471)", "P"},
        {"--no-browser", &no_browser_, "Only print the link"},
        {"--json", &json_, "Print JSON, and open no browser"}};
  }

  int run() override {
    const auto jobs = open_jobs();
    ServerClient& server = jobs->server();
    const std::string address = server.address();
    if (port_ && !address.empty())
      throw Error("--port is for a server on this machine, and COVEY_SERVER names its own");
    if (port_ > 65535) throw Error("--port expects a number up to 65535");
    Json request = address.empty() ? Json{{"port", port_}} : Json{{"address", address}};
    if (server.call({"GET", "/server"}).at("host") == host_name()) {
      request["directory"] = absolute_path(".");
      request["environment"] = lasting_variables(current_environment());
    }
    const Json link = server.call({"POST", "/links", dump(request)});
    if (json_) {
      print_json(link);
      return kExitSuccess;
    }
    const std::string url = printable(link.at("url").get<std::string>());
    const bool is_opened = !no_browser_ && url.starts_with("http") && open_browser(url);
    print_remark(format("{}; this link signs in once, within 10 minutes",
                        is_opened ? "opening the dashboard" : "the dashboard is ready"));
    if (!is_opened && address.empty() && get_env("SSH_CONNECTION")) {
      const std::string port = split(split(url, '/').at(2), ':').back();
      print_remark(
          format("from your own machine, first: ssh -L {0}:127.0.0.1:{0} {1}", port, host_name()));
    }
    print_data(url + "\n");
    return kExitSuccess;
  }

 private:
  std::optional<int> port_;
  bool no_browser_ = false;
  bool json_ = false;
};

}  // namespace

const CommandEntry kUiCommand{"ui", "Open the dashboard in a browser",
                              "  covey ui\n"
                              "  covey ui --no-browser --port 9000",
                              make_command<UiCommand>};

}  // namespace covey
