#include "train/checkpoints/callback_states.h"

#include <cxxabi.h>

#include <typeinfo>

#include "core/fail.h"

namespace lockstep {

std::string Callback::checkpoint_name() const {
  const char* const mangled = typeid(*this).name();
  const std::unique_ptr<char, decltype(&std::free)> readable(
      abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr), std::free);
  return readable ? readable.get() : mangled;
}

CallbackStates::CallbackStates(const std::vector<CallbackRef>& callbacks) {
  std::map<std::string, int> classes;
  std::map<std::string, int> names;
  for (const CallbackRef& callback : callbacks) {
    const Callback& object = *callback.operator->();
    const std::string kind = typeid(object).name();
    const std::string name = object.checkpoint_name();
    if (name.empty()) continue;
    const int count = ++names[name];
    callbacks_.push_back(callback);
    entries_.push_back({text("callbacks/{} {}", kind, ++classes[kind]),
                        count == 1 ? name : text("{} (number {})", name, count)});
  }
}

void CallbackStates::keep_list(Checkpoint& checkpoint) {
  std::vector<std::string> keys;
  std::vector<std::string> names;
  for (size_t i = 0; i < entries_.size() && !checkpoint.is_restoring(); ++i) {
    keys.push_back(entries_[i].key);
    names.push_back(entries_[i].name);
  }
  checkpoint.keep("callbacks", keys);
  checkpoint.keep("callback names", names);
  if (!checkpoint.is_restoring()) return;
  names.resize(keys.size());
  saved_.clear();
  for (size_t i = 0; i < keys.size(); ++i) saved_.push_back({keys[i], names[i]});
  have_changed_ = !std::equal(saved_.begin(), saved_.end(), entries_.begin(), entries_.end(),
                              std::mem_fn(&Entry::matches));
}

void CallbackStates::keep_states(Checkpoint& checkpoint) const {
  for (size_t i = 0; i < entries_.size(); ++i) {
    std::string key = entries_[i].key;
    if (checkpoint.is_restoring()) {
      const auto found = std::find_if(saved_.begin(), saved_.end(), [&](const Entry& saved) {
        return saved.matches(entries_[i]);
      });
      key = found != saved_.end() ? found->key : "a new callback";
    }
    Checkpoint part = checkpoint.part(key);
    callbacks_[i]->on_checkpoint(part);
  }
}

void CallbackStates::report_dropped(const Checkpoint::Contents& restored) const {
  for (const Entry& saved : saved_) {
    const std::vector<std::string> values = restored.left_over(saved.key + "/");
    if (values.empty()) continue;
    warn(text(
        "the checkpoint holds a state of the callback {} that none of this run's takes back, so "
        "it is dropped: {}",
        saved.name.empty() ? saved.key : saved.name, join(values)));
  }
}

}  // namespace lockstep
