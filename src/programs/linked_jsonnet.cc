// For the static `covey`, which cannot load a library: job/formats/jsonnet/evaluator.cc asks this
// first.

#include <string_view>

extern "C" {
#include <libjsonnet.h>
}

extern "C" void* covey_linked_jsonnet(const char* name) {
  const auto pick = [wanted = std::string_view(name)](std::string_view known, auto* function,
                                                      void* otherwise) {
    return wanted == known ? reinterpret_cast<void*>(function) : otherwise;
  };
  void* found = pick("jsonnet_make", jsonnet_make, nullptr);
  found = pick("jsonnet_version", jsonnet_version, found);
  found = pick("jsonnet_realloc", jsonnet_realloc, found);
  found = pick("jsonnet_import_callback", jsonnet_import_callback, found);
  found = pick("jsonnet_max_trace", jsonnet_max_trace, found);
  found = pick("jsonnet_ext_code", jsonnet_ext_code, found);
  found = pick("jsonnet_tla_code", jsonnet_tla_code, found);
  found = pick("jsonnet_evaluate_snippet", jsonnet_evaluate_snippet, found);
  return pick("jsonnet_destroy", jsonnet_destroy, found);
}
