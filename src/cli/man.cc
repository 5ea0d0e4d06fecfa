#include "base/error.h"
#include "base/format.h"
#include "base/version.h"
#include "cli/commands.h"
#include "cli/terminal.h"

namespace covey {
namespace {

constexpr std::string_view kManOpening = R"roff(.SH NAME
covey \- run a distributed training job from one short file
.SH SYNOPSIS
.B covey
.I COMMAND
.RI [ ARGUMENTS ]
.SH DESCRIPTION
Covey works out the ranks, addresses and environment of a job, starts its processes together,
restarts them together, and says what broke.
The same file runs on this machine, on Kubernetes and on Slurm.
.B covey init
writes one to start from.
.SH COMMANDS
)roff";

constexpr std::string_view kManClosing = R"roff(.SH ENVIRONMENT
.TP
.B COVEY_HOME
Where jobs are kept; by default ~/.local/state/covey.
.TP
.B COVEY_CONFIG
The file of profiles; by default ~/.config/covey/config.yaml.
.TP
.BR COVEY_SERVER ", " COVEY_TOKEN ", " COVEY_CA_FILE
A server to use, the token for it, and the certificates to trust.
.SH EXIT STATUS
0 is success; 1 a job that failed or was cancelled; 2 bad input, with nothing started;
3 a server or cluster that refused or cannot be reached; 70 a fault in Covey;
124 a wait that ran out; and 128+N signal N to Covey itself.
.SH SEE ALSO
The manual, in share/doc/covey.
)roff";

// Its \& keeps a leading dot or quote from being read as a request.
std::string roff_line(std::string_view text) {
  return "\\&" + replace_all(replace_all(text, "\\", "\\e"), "-", "\\-") + "\n";
}

std::string man_section(const CommandEntry& entry) {
  std::string text = format(".SS covey {}\n", entry.name) + roff_line(format("{}.", entry.summary));
  for (const Argument& argument : entry.make()->arguments()) {
    text += ".TP\n.B\n" +
            roff_line(trim(replace_all(argument.names, ",", ", ") + " " + argument.value_name)) +
            roff_line(argument.help);
  }
  text += ".PP\n.EX\n";
  for (const std::string& line : split(entry.examples, '\n')) text += roff_line(line);
  return text + ".EE\n";
}

class ManCommand final : public CliCommand {
 public:
  std::vector<Argument> arguments() override { return {}; }

  int run() override {
    std::string text = format(".TH COVEY 1 \"\" \"Covey {}\"\n{}", version(), kManOpening);
    for (const CommandEntry* entry : all_commands()) text += man_section(*entry);
    print_data(text.append(kManClosing));
    return kExitSuccess;
  }
};

}  // namespace

const CommandEntry kManCommand{"man", "Print the manual page", "  covey man | man -l -",
                               make_command<ManCommand>};

}  // namespace covey
