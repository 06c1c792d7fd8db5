#include <mutex>

#include "core/fail.h"
#include "graph/lazy.h"
#include "runtime/lazy_values.h"
#include "runtime/set_aside.h"
#include "runtime/sharded_value.h"
#include "runtime/step_context.h"

// Where a variable's value is.
namespace lockstep {
namespace {

/// So that running out of memory says for what.
template <class Make>
auto naming_variable(const Variable::State& variable, const Make& make) {
  try {
    return make();
  } catch (const Error& error) {
    fail("variable \"{}\": {}", variable.options.name, error.what());
  }
}

/// A variable that is in memory already stays there, or eager code would write each new value out.
void place_on_host(Variable::State& variable, const std::function<Array()>& make) {
  const bool was_whole = variable.on_host.defined() || variable.lazy_value.defined() ||
                         (variable.on_device && variable.sharded() == nullptr);
  variable.lazy_value = {};
  Array value = naming_variable(variable, [&] { return make().astype(variable.type.dtype); });
  std::function<Array()> stored;
  if (!was_whole && should_wait_on_disk(variable.type))
    stored = naming_variable(variable, [&] { return set_aside(std::exchange(value, {})); });
  variable.on_host = std::move(value);
  variable.on_disk = std::move(stored);
  variable.on_device.reset();
  variable.initial_value = {};
  variable.is_shared = false;
}

}  // namespace

const ShardedValue* Variable::State::sharded() const {
  return dynamic_cast<const ShardedValue*>(on_device.get());
}

// Threads may read a variable at the same time.
void Variable::State::compute_initial_value() {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (initial_value.defined()) place_on_host(*this, [&] { return initial_value.value(); });
}

Array Variable::State::copy_to_host() {
  compute_initial_value();
  return naming_variable(*this, [&] {
    if (on_disk) return on_disk().astype(type.dtype);
    if (!on_device)
      return on_host.defined() ? on_host.clone() : Array::zeros(type.shape, type.dtype);
    if (const auto strategy = holder.lock()) ++strategy->variable_downloads;
    return on_device->download();
  });
}

void Variable::State::take_over(const std::function<Array()>& make) {
  ++version;
  place_on_host(*this, make);
}

void Variable::State::defer(std::function<Array()> load) {
  set_to_zero();
  on_disk = std::move(load);
}

Buffer* Variable::State::bring_to(const std::shared_ptr<Strategy::State>& strategy, bool in_parts) {
  lazy_value = {};
  if (!on_device || holder.owner_before(strategy) || strategy.owner_before(holder) ||
      in_parts != (sharded() != nullptr)) {
    const bool is_zero = !on_device && !on_disk && !on_host.defined() && !initial_value.defined();
    Array value = on_host;
    if (initial_value.defined()) {
      value = naming_variable(*this, [&] { return initial_value.value(); });
    } else if (in_parts ? !is_zero && !value.defined() : is_shared || !value.defined()) {
      value = copy_to_host();
    }
    on_device = in_parts ? std::make_shared<ShardedValue>(strategy->device, type, value)
                         : strategy->device->upload(value);
    on_host = {};
    on_disk = {};
    initial_value = {};
    holder = strategy;
  }
  return in_parts ? sharded()->parts() : on_device.get();
}

void Variable::State::set_to_zero() {
  ++version;
  lazy_value = initial_value = {};
  on_host = {};
  on_disk = {};
  on_device.reset();
}

Variable zero_variable(const Type& type, std::string name) {
  Variable variable(Array::zeros({}), {.name = std::move(name), .trainable = false});
  state_of(variable).type = type;
  state_of(variable).set_to_zero();
  return variable;
}

Variable deferred_variable(const Tensor& initial_value, std::string name) {
  constexpr int64_t kLeastDeferredBytes = 64 << 10;
  const Type type{initial_value.dtype(), initial_value.shape()};
  Variable variable = zero_variable(type, std::move(name));
  state_of(variable).options.trainable = true;
  const LazyNode* const node = LazyNode::of(initial_value);
  if (node != nullptr && node->values.empty() && byte_size(type) >= kLeastDeferredBytes) {
    state_of(variable).initial_value = initial_value;
  } else {
    state_of(variable).take_over([&] { return initial_value.value(); });
  }
  return variable;
}

void load_variable(const Variable& variable, const std::function<Array()>& load) {
  LeaveWeightsInFile::is_on() ? state_of(variable).defer(load) : state_of(variable).take_over(load);
}

}  // namespace lockstep
