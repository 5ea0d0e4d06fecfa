#include "job/spec/pod_volumes.h"

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "job/spec/objects.h"
#include "job/spec/pod_env.h"
#include "job/spec/pod_marks.h"

namespace covey {
namespace {

bool stays_inside(const std::string& path) {
  return !path.starts_with('/') && !contains("/" + path + "/", "/../");
}

// A volume's files share one mode, so a script among them makes all executable.
void read_modes(Fields& source, Volume& volume) {
  if (const auto mode = yaml_integer(source["defaultMode"].node().text))
    volume.file_mode = static_cast<int>(*mode & 0777);
  for (const Node& item : source.field()["items"].node().items) {
    if (const Node* mode = item.find("mode"))
      volume.file_mode |= static_cast<int>(yaml_integer(mode->text).value_or(0) & 0777);
  }
}

// All labels or annotations, as the kubelet lists them.
std::string metadata_lines(const Job& job, const Role& role, std::string_view section) {
  Diagnostics ignored;
  Strings lines;
  for (const Field& entry : Field(role.pod, "", ignored)["metadata"][section].entries())
    lines.push_back(entry.key() + "=" + dump(entry.node().text));
  for (const auto& [key, value] : added_marks(job, role, section))
    lines.push_back(key + "=" + dump(value));
  std::ranges::sort(lines);
  return join(lines, "\n");
}

void read_downward_api(const Field& field, const Job& job, const Role& role, Volume& volume) {
  Fields fields(field, Severity::kWarning);
  read_modes(fields, volume);
  for (const Field& item : fields["items"].items()) {
    Fields file(item, Severity::kWarning);
    file.accept({"mode", "resourceFieldRef"});
    const std::string path = file.required("path").text().value_or("_");
    if (!stays_inside(path)) file["path"].error("leads out of the volume");
    const std::string& wanted = file["fieldRef"]["fieldPath"].node().text;
    if (wanted == "metadata.labels" || wanted == "metadata.annotations") {
      volume.files[path] = metadata_lines(job, role, wanted.substr(wanted.find('.') + 1));
    } else if (const Field resource = file["resourceFieldRef"]) {
      volume.files[path] = read_resource_ref(resource, item["resources"], role);
    } else {
      volume.files[path] = read_field_ref(file["fieldRef"], job, role);
    }
  }
}

void read_files(const Field& field, const char* kind, std::string_view name_key, const Job& job,
                Volume& volume) {
  Fields fields(field, Severity::kWarning);
  const ObjectReference object = read_reference(fields, name_key);
  const auto data = object_data(job, kind, object.name);
  if (!data && !object.optional) volume.kind = Volume::Kind::kForeign;
  volume.secret = volume.secret || std::string_view(kind) == "Secret";
  read_modes(fields, volume);
  const auto add = [&](const std::string& path, const std::string& content) {
    if (!stays_inside(path)) field.error(quote(path) + " leads out of the volume");
    volume.files[path] = content;
  };
  const std::vector<Field> items = fields["items"].items();
  for (const Field& item : items) {
    Fields choice(item, Severity::kWarning);
    choice.accept({"mode"});
    const std::string key = choice.required("key").text().value_or("");
    const std::string path = choice.required("path").text().value_or(key);
    if (data && data->contains(key)) add(path, data->at(key));
  }
  if (!items.empty() || !data) return;
  for (const auto& [key, content] : *data) add(key, content);
}

void read_projected(const Field& field, const Job& job, const Role& role, Volume& volume) {
  Fields fields(field, Severity::kWarning);
  read_modes(fields, volume);
  for (const Field& item : fields["sources"].items()) {
    for (const Field& source : item.entries()) {
      if (source.key() == "configMap") {
        read_files(source, "ConfigMap", "name", job, volume);
      } else if (source.key() == "secret") {
        read_files(source, "Secret", "name", job, volume);
      } else if (source.key() == "downwardAPI") {
        read_downward_api(source, job, role, volume);
      } else {
        source.warning("away from Kubernetes, this gives no file");
      }
    }
  }
}

Volume read_volume(const Field& item, const Job& job, const Role& role) {
  Fields fields(item, Severity::kWarning);
  fields.accept({"awsElasticBlockStore",
                 "azureDisk",
                 "azureFile",
                 "cephfs",
                 "cinder",
                 "configMap",
                 "csi",
                 "downwardAPI",
                 "emptyDir",
                 "ephemeral",
                 "fc",
                 "flexVolume",
                 "flocker",
                 "gcePersistentDisk",
                 "gitRepo",
                 "glusterfs",
                 "hostPath",
                 "image",
                 "iscsi",
                 "nfs",
                 "persistentVolumeClaim",
                 "photonPersistentDisk",
                 "portworxVolume",
                 "projected",
                 "quobyte",
                 "rbd",
                 "scaleIO",
                 "secret",
                 "storageos",
                 "vsphereVolume"});
  Volume volume{.name = fields.required("name").text().value_or(""), .place = item["name"].place()};
  if (const Field claim = fields["persistentVolumeClaim"]) {
    Fields options(claim, Severity::kWarning);
    volume.storage.claim = options.required("claimName").text().value_or("");
    volume.read_only = options["readOnly"].boolean().value_or(false);
  } else if (const Field host = fields["hostPath"]) {
    Fields options(host, Severity::kWarning);
    volume.storage.path = options.required("path").text().value_or("");
    volume.may_create = options["type"].text() == "DirectoryOrCreate";
  } else if (fields["configMap"] || fields["secret"] || fields["projected"] ||
             fields["downwardAPI"]) {
    volume.kind = Volume::Kind::kFiles;
    volume.read_only = true;
    if (const Field map = fields["configMap"]) read_files(map, "ConfigMap", "name", job, volume);
    if (const Field secret = fields["secret"])
      read_files(secret, "Secret", "secretName", job, volume);
    if (const Field facts = fields["downwardAPI"]) read_downward_api(facts, job, role, volume);
    if (const Field sources = fields["projected"]) read_projected(sources, job, role, volume);
  } else {
    const bool scratch = item.node().find("emptyDir") != nullptr || fields["ephemeral"] ||
                         item.node().entries.size() == 1;
    volume.kind = scratch ? Volume::Kind::kScratch : Volume::Kind::kForeign;
  }
  return volume;
}

}  // namespace

std::vector<Volume> read_pod_volumes(const Field& list, const Job& job, const Role& role) {
  std::vector<Volume> volumes;
  for (const Field& item : list.items()) volumes.push_back(read_volume(item, job, role));
  return volumes;
}

void read_volume_mounts(const Field& list, const std::vector<Volume>& declared,
                        std::vector<Volume>& mounted) {
  for (const Field& item : list.items()) {
    Fields fields(item, Severity::kWarning);
    fields.accept({"mountPropagation", "recursiveReadOnly"});
    const Field name = fields.required("name");
    const Field path = fields.required("mountPath");
    const auto known = std::ranges::find(declared, name.text().value_or(""), &Volume::name);
    // An operator, or a runtime's claim policy, may add the volume.
    Volume volume = known != declared.end() ? *known
                                            : Volume{.kind = Volume::Kind::kForeign,
                                                     .name = name.node().text,
                                                     .place = name.place()};
    volume.mount_path = path.text().value_or("/");
    if (!volume.mount_path.starts_with('/')) volume.mount_path.insert(0, "/");
    volume.read_only = fields["readOnly"].boolean().value_or(false) || volume.read_only;
    volume.sub_path = fields["subPath"].text().value_or(fields["subPathExpr"].text().value_or(""));
    if (!stays_inside(volume.sub_path)) item.error("its subPath leads out of the volume");
    const auto other = std::ranges::find(mounted, volume.mount_path, &Volume::mount_path);
    if (other == mounted.end()) {
      mounted.push_back(std::move(volume));
    } else if (other->name == volume.name && other->sub_path == volume.sub_path) {
      other->read_only = other->read_only && volume.read_only;
    } else {
      path.warning(
          format("is also where {} is mounted", quote(other->name)),
          "away from Kubernetes a pod's containers share their mounts, and the first wins");
    }
  }
}

}  // namespace covey
