#include "preflight/peers_file.h"

#include <map>

#include "lib/base/file.h"
#include "lib/base/yaml.h"

namespace whichrank::preflight {
namespace {

Peer read_peer(const YAML::Node& node) {
  static const std::map<std::string, std::string Peer::*> texts = {
      {"pod", &Peer::pod},         {"uid", &Peer::uid},
      {"node", &Peer::node},       {"hostname", &Peer::hostname},
      {"boot_id", &Peer::boot_id}, {"created", &Peer::created},
      {"attempt", &Peer::attempt}, {"nccl_host_id", &Peer::nccl_host_id}};
  std::vector<std::string> keys = {"host_network", "finished", "independent", "profile"};
  for (const auto& text : texts) keys.push_back(text.first);
  Peer peer;
  for_each_key(node, "a pod", keys, [&](const std::string& key, const YAML::Node& value) {
    if (texts.contains(key)) {
      peer.*texts.at(key) = text_of(value, key);
    } else if (key == "profile") {
      if (!value.IsMap() && !value.IsNull()) reject(value, "profile must be a mapping");
      for (const auto& entry : value) peer.profile[text_of(entry.first, key)] = text_of(entry.second, key);
    } else {
      const bool is_set = choice_of(value, key, {"true", "false"}) == "true";
      if (key == "host_network") peer.host_network = is_set;
      if (key == "finished") peer.finished = is_set;
      if (key == "independent") peer.independent = is_set;
    }
  });
  return peer;
}

std::vector<Peer> read_others(const YAML::Node& node) {
  if (!node.IsSequence() && !node.IsNull()) reject(node, "others must be a list of pods");
  std::vector<Peer> others;
  for (const YAML::Node& entry : node) others.push_back(read_peer(entry));
  return others;
}

}  // namespace

Result<PeerGroup> read_peers_file(const std::string& path) {
  const Result<std::string> text = read_file(path, 4 << 20);
  if (!text) return text.error();
  PeerGroup group;
  const Result<> read = read_yaml(*text, path, [&](const YAML::Node& document) {
    if (document.IsSequence()) {
      group.others = read_others(document);
      return;
    }
    for_each_key(document, "the peers file", {"namespace", "self", "others"},
                 [&](const std::string& key, const YAML::Node& value) {
                   if (key == "namespace") group.kube_namespace = text_of(value, key);
                   if (key == "self") group.self = read_peer(value);
                   if (key == "others") group.others = read_others(value);
                 });
  });
  if (!read) return read.error();
  return group;
}

void complete_self(Peer& self, const Peer& seen_here) {
  const auto fill = [](std::string& field, const std::string& value) {
    if (field.empty()) field = value;
  };
  fill(self.hostname, seen_here.hostname);
  fill(self.nccl_host_id, seen_here.nccl_host_id);
  fill(self.boot_id, seen_here.boot_id);
  fill(self.node, environment("NODE_NAME"));
  fill(self.node, environment("SLURMD_NODENAME"));
  fill(self.created, "9999-12-31T23:59:59Z");
  if (self.profile.empty()) self.profile = seen_here.profile;
}

}  // namespace whichrank::preflight
