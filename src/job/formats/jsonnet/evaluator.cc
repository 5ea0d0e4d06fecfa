#include "job/formats/jsonnet/evaluator.h"

#include <dlfcn.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>

#include "job/spec/limits.h"
#include "system/os/file.h"
#include "system/os/process.h"

// Only a static program has it.
extern "C" [[gnu::weak]] void* covey_linked_jsonnet(const char* name);

namespace covey {
namespace {

// Training components use one function of ksonnet's generated library.
constexpr std::string_view kLibrary = R"(
local list = {
  new(items=[]):: {apiVersion: 'v1', kind: 'List'} + self.items(items),
  items(items):: {items+: if std.isArray(items) then items else [items]},
};
{core:: {v1:: {list:: list}}}
)";

// libjsonnet is loaded when it is first needed, so that no other command pays for it.
void* jsonnet_function(const char* name) {
  if (covey_linked_jsonnet != nullptr) return covey_linked_jsonnet(name);
  static void* const library = dlopen("libjsonnet.so.0", RTLD_LAZY);
  return library != nullptr ? dlsym(library, name) : nullptr;
}

template <typename Result = void, typename... Arguments>
Result call(const char* name, Arguments... arguments) {
  void* function = jsonnet_function(name);
  if (function == nullptr)
    throw Error("Jsonnet needs libjsonnet.so.0; on Debian, install libjsonnet0");
  return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
}

struct Importer {
  void* vm;
  const JsonnetProgram& program;

  char* copy(std::string_view text) const {
    char* buffer = call<char*>("jsonnet_realloc", vm, static_cast<char*>(nullptr), text.size() + 1);
    buffer[text.copy(buffer, text.size())] = '\0';
    return buffer;
  }

  // The file's content, or else why not.
  std::pair<bool, std::string> load(const std::string& base, const std::string& name,
                                    char** found) const {
    if (name == "k.libsonnet" || name.ends_with("/k.libsonnet")) {
      *found = copy("k.libsonnet");
      return {true, std::string(kLibrary)};
    }
    Strings paths{name.starts_with('/') ? name : base + name};
    for (const std::string& directory : program.search_path)
      paths.push_back(directory + "/" + name);
    for (const std::string& path : paths) {
      auto content = program.files.read(path);
      if (!content) continue;
      if (content->size() > kMaxSpecBytes) return {false, "it is larger than the limit of 4 MiB"};
      if (content->starts_with("\uFEFF")) content->erase(0, 3);
      *found = copy(path);
      return {true, std::move(*content)};
    }
    return {false, "it is not beside the file, nor in the app's lib or vendor"};
  }
};

// The callback's form up to libjsonnet 0.18.
char* import_text(void* context, const char* base, const char* name, char** found, int* success) {
  const auto& importer = *static_cast<Importer*>(context);
  const auto [loaded, text] = importer.load(base, name, found);
  *success = loaded ? 1 : 0;
  return importer.copy(text);
}

int import_bytes(void* context, const char* base, const char* name, char** found, char** buffer,
                 size_t* size) {
  const auto& importer = *static_cast<Importer*>(context);
  const auto [loaded, text] = importer.load(base, name, found);
  *buffer = importer.copy(text);
  *size = text.size();
  return loaded ? 0 : 1;
}

void impose_limits() {
  alarm(kMaxJsonnetSeconds);
  (void)signal(SIGALRM, SIG_DFL);
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  // On top of what is mapped already, which under a sanitizer is terabytes.
  const std::string pages = try_read_file("/proc/self/statm").value_or("");
  const int64_t mapped =
      parse_integer(pages.substr(0, pages.find(' '))).value_or(0) * getpagesize();
  const auto bytes = static_cast<rlim_t>(mapped) + kMaxJsonnetBytes;
  const rlimit memory{bytes, bytes};
  setrlimit(RLIMIT_AS, &memory);
}

}  // namespace

std::string evaluate_jsonnet(const JsonnetProgram& program) {
  void* vm = call<void*>("jsonnet_make");
  Importer importer{vm, program};
  if (std::string_view(call<const char*>("jsonnet_version")) < "v0.19") {
    call("jsonnet_import_callback", vm, import_text, &importer);
  } else {
    call("jsonnet_import_callback", vm, import_bytes, &importer);
  }
  call("jsonnet_max_trace", vm, 8U);
  for (const auto& [name, code] : program.external_code)
    call("jsonnet_ext_code", vm, name.c_str(), code.c_str());
  for (const auto& [name, code] : program.arguments)
    call("jsonnet_tla_code", vm, name.c_str(), code.c_str());
  int failed = 0;
  char* output = call<char*>("jsonnet_evaluate_snippet", vm, program.file.c_str(),
                             program.code.c_str(), &failed);
  std::string text = output;
  call<char*>("jsonnet_realloc", vm, output, size_t{0});
  call("jsonnet_destroy", vm);
  if (failed != 0) throw Error(text);
  return text;
}

std::string within_jsonnet_limits(const std::function<std::string()>& work) {
  Pipe result = make_pipe();
  const pid_t pid = fork_process("jsonnet", {result.writer.get()}, [&] {
    impose_limits();
    try {
      write_all(result.writer.get(), work());
      return kExitSuccess;
    } catch (const Error& error) {
      write_all(result.writer.get(), error.what());
      return kExitBadInput;
    }
  });
  result.writer.reset();
  std::string text = read_all(result.reader.get(), kMaxSpecBytes + 1);
  result.reader.reset();
  const ExitStatus status = wait_for(pid);
  if (text.size() > kMaxSpecBytes)
    throw Error("the program's result is larger than the limit of 4 MiB");
  if (status.ok()) return text;
  if (status.code == kExitBadInput) throw Error(text);
  if (status.signal == SIGALRM) throw Error("the program ran past the limit of 10 s");
  if (status.signal == SIGSEGV)
    throw Error("the program nests too deeply, or is past the limit of 1 GiB of memory");
  throw Error("the program is past the limit of 1 GiB of memory");
}

}  // namespace covey
