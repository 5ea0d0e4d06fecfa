// `conda`: runs a job's commands in an environment with the packages that it lists.
//
// Each process starts through a script that makes the environment unless it is there, so the
// packages end up wherever the process runs, and belong to its user.

#include "base/format.h"
#include "base/sha256.h"
#include "base/shell.h"
#include "job/frameworks/registry.h"
#include "job/spec/expansion.h"

namespace covey {
namespace {

// It follows covey_key, covey_conda and covey_pip, and its arguments are the command. Code 126
// keeps a job that restarts without limit from trying for ever.
constexpr const char* kEnterEnvironment = R"sh(
covey_fail() { echo "conda plugin: $1" >&2; exit 126; }
if ((${#covey_conda[@]})); then
  export PYTHONNOUSERSITE=1
else
  covey_python=$(command -v python || command -v python3) || covey_fail "no Python is on PATH"
  covey_key+=-$({ echo "$covey_python"; "$covey_python" -V; } | cksum | cut -d' ' -f1)
fi
covey_prefix=${XDG_CACHE_HOME:-$HOME/.cache}/covey/conda/$HOSTTYPE-$covey_key
covey_make() {
  unset PYTHONPATH
  export PIP_ROOT_USER_ACTION=ignore
  rm -rf "$covey_prefix"
  if ((${#covey_conda[@]})); then
    covey_tool=$(command -v micromamba || command -v mamba || command -v conda) ||
      covey_fail "none of micromamba, mamba and conda is on PATH, which is $PATH"
    "$covey_tool" create --yes --prefix "$covey_prefix" "${covey_conda[@]}" || return
  else
    "$covey_python" -m venv --system-site-packages --without-pip "$covey_prefix" || return
  fi
  ((${#covey_pip[@]} == 0)) || PATH=$covey_prefix/bin:$PATH \
    "$covey_prefix/bin/python" -m pip install --quiet --no-input "${covey_pip[@]}" || return
  : >"$covey_prefix/.covey-complete"
}
[[ -e $covey_prefix/.covey-complete ]] || {
  mkdir -p "${covey_prefix%/*}" &&
    (flock 9 && { [[ -e $covey_prefix/.covey-complete ]] || covey_make; }) \
      9>"$covey_prefix.lock" </dev/null >&2
} || covey_fail "cannot make the environment $covey_prefix"
export PATH=$covey_prefix/bin:$PATH
covey_command=("$@")
if ((${#covey_conda[@]})); then
  export CONDA_PREFIX=$covey_prefix
  for covey_hook in "$covey_prefix"/etc/conda/activate.d/*.sh; do
    [[ ! -e $covey_hook ]] || . "$covey_hook"
  done
else
  covey_site=("$covey_prefix"/lib/python*/site-packages)
  export PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$covey_site
fi
exec -- "${covey_command[@]}"
)sh";

Strings read_package_words(const Field& list) {
  Strings words;
  for (const Field& item : list.one_or_more()) {
    words.emplace_back(trim(item.text().value_or("")));
    if (words.back().empty() || words.back().starts_with('-'))
      item.expected("a name", "give options as variables, such as PIP_INDEX_URL");
  }
  return words;
}

class CondaPlugin final : public Plugin {
 public:
  void configure(const Field& options, Job& /*job*/) override {
    Fields fields(options);
    const Strings channels = read_package_words(fields["channels"]);
    Strings conda = read_package_words(fields["packages"]);
    const Strings pip = read_package_words(fields["pip"]);
    if (conda.empty() && pip.empty()) options.error("needs `packages` or `pip`");
    if (!conda.empty()) {
      if (!pip.empty()) conda.emplace_back("pip");
      for (const std::string& channel : channels) conda.push_back("--channel=" + channel);
    }
    const std::string lists =
        format("covey_conda=({})\ncovey_pip=({})", shell_join(conda), shell_join(pip));
    script_ =
        format("covey_key={}\n{}{}", sha256_of(lists).substr(0, 16), lists, kEnterEnvironment);
  }

  void wire(Wiring& wiring) const override {
    for (ProcessPlan& process : wiring.mains()) enter(process.command);
    for (ProcessPlan& process : wiring.helpers()) enter(process.command);
  }

 private:
  void enter(Command& command) const {
    if (command.empty()) return;
    // Without `env`, a warm start would take this for a job's own shell, and skip it.
    const std::string script = command.expands ? escape_references(script_) : script_;
    Strings words{"env", "bash", "--norc", "-c", script, "conda"};
    for (std::string& word : command.to_exec()) words.push_back(std::move(word));
    command = {.argv = std::move(words), .expands = command.expands};
  }

  std::string script_;
};

}  // namespace

std::unique_ptr<Plugin> make_conda_plugin() { return std::make_unique<CondaPlugin>(); }

}  // namespace covey
