#include <cmath>
#include <numeric>

#include "formats/config_edits.h"
#include "formats/legacy/upgrade.h"
#include "lockstep/optimizers.h"
#include "nn/catalog.h"

// Keras 2's optimizers. Their state is the step count, in most of them, and then their slots: an
// array of each kind for each trainable weight.
namespace lockstep {
namespace {

/// "Custom>Adam" is Adam, since that is how Keras 2.11 registered its own. "Addons>AdamW" is not.
std::string optimizer_class(const Config& description) {
  const std::string name = described_name(description);
  constexpr std::string_view kPackage = "Custom>";
  return name.starts_with(kPackage) ? name.substr(kPackage.size()) : name;
}

/// Where a list of slots has the one of some kind for some weight.
struct SlotLayout {
  size_t weights;
  /// Whether it has a pair of slots for each weight. All others go kind by kind.
  bool has_pairs;
  /// The kinds that come before those: the moving averages, if it keeps any.
  size_t first_paired;

  size_t index(size_t kind, size_t weight) const {
    if (!has_pairs || kind < first_paired || kind >= first_paired + 2)
      return kind * weights + weight;
    return first_paired * weights + 2 * weight + kind - first_paired;
  }
};

/// For each trainable weight, its place in the order of the stored slots.
std::vector<size_t> stored_places(const std::vector<Variable>& weights,
                                  const std::vector<NamedWeight>& stored) {
  std::vector<const Variable::State*> order;
  for (const NamedWeight& weight : stored) {
    if (weight.variable.trainable() && !contains(order, &state_of(weight.variable)))
      order.push_back(&state_of(weight.variable));
  }
  std::vector<size_t> places(weights.size());
  std::iota(places.begin(), places.end(), 0);
  for (size_t i = 0; i < weights.size() && order.size() == weights.size(); ++i)
    places[i] = std::find(order.begin(), order.end(), &state_of(weights[i])) - order.begin();
  return places;
}

/// Keras 2.0 sorted the weights by name.
std::vector<size_t> find_places(const std::vector<Variable>& weights,
                                std::vector<NamedWeight> stored, const std::vector<Array>& slots,
                                const SlotLayout& layout) {
  std::vector<size_t> places = stored_places(weights, stored);
  for (size_t i = 0; i < weights.size(); ++i) {
    if (slots[layout.index(0, places[i])].shape() == weights[i].shape()) continue;
    std::stable_sort(stored.begin(), stored.end(),
                     [](const NamedWeight& a, const NamedWeight& b) { return a.name < b.name; });
    return stored_places(weights, stored);
  }
  return places;
}

/// Not every version saved this running product of Nadam's.
Array nadam_momentum_product(const Config& options, double steps) {
  const double beta_1 = options["beta_1"].is_number() ? options["beta_1"].number() : 0.9;
  constexpr double kStepsToVanish = 1e5;
  double product = 1;
  for (int step = 1; step <= std::min(steps, kStepsToVanish); ++step)
    product *= beta_1 * (1 - 0.5 * std::pow(0.96, step));
  return Array::full({}, product);
}

}  // namespace

Config upgrade_optimizer(const Config& description) {
  Config options = described_options(description);
  if (options.is_null() || is_own_code(description)) return description;
  const std::string class_name = optimizer_class(description);
  rename_key(options, "lr", "learning_rate");
  // Nadam's decay was that of its momentum.
  const Config decay = class_name == "Nadam" ? Config() : options["decay"];
  if (decay.is_number() && decay.number() > 0 && options["learning_rate"].is_number()) {
    options.set("learning_rate",
                keras_object("keras.optimizers.schedules", "InverseTimeDecay",
                             Config::object({{"initial_learning_rate", options["learning_rate"]},
                                             {"decay_steps", 1},
                                             {"decay_rate", decay}})));
    options.erase("decay");
  }
  if (decay.is_null() || decay == Config(0)) options.erase("decay");
  if (options["epsilon"].is_null()) options.erase("epsilon");
  if (class_name == "Adagrad" && !options.has("initial_accumulator_value"))
    options.set("initial_accumulator_value", 0);
  erase_keys(options, {"schedule_decay", "jit_compile", "is_legacy_optimizer"});
  return keras_object("keras.optimizers", class_name, options);
}

std::vector<Array> upgrade_optimizer_state(const Config& description, const Layer& network,
                                           const std::vector<NamedWeight>& stored,
                                           const std::vector<Array>& state) {
  const std::string class_name = optimizer_class(description);
  const Config options = described_options(description);
  const Optimizer optimizer = Optimizer::from_config(upgrade_optimizer(description));
  const std::vector<Variable> weights = network.trainable_variables();
  std::vector<Array> upgraded;
  for (const Variable& variable : optimizer.variables(weights))
    upgraded.push_back(variable.value());

  const auto is_slot = [](const Array& array) { return !array.shape().empty(); };
  if (!is_slot(state[0])) upgraded[0] = state[0].astype(DType::Int32);
  const std::vector<Array> slots(std::find_if(state.begin(), state.end(), is_slot), state.end());
  const auto targets = std::find_if(upgraded.begin(), upgraded.end(), is_slot);
  const auto wanted = static_cast<size_t>(std::count_if(targets, upgraded.end(), is_slot));
  if (slots.empty() || wanted == 0) return upgraded;
  // There may be more: unused slots were stored too, and last.
  require(slots.size() >= wanted && slots.size() % weights.size() == 0,
          "it holds {} slots, but {} keeps {} for {} trainable weights", slots.size(), class_name,
          wanted, weights.size());

  const bool has_pairs =
      contains(std::array{"Adam", "AdamW", "Adadelta", "Adamax", "Nadam"}, class_name);
  const size_t averages = options["use_ema"] == Config(true) ? 1 : 0;
  const SlotLayout ours{weights.size(), has_pairs, averages};
  // The optimizers that came with Keras 2.11 have this option, and Keras 3's layout.
  const SlotLayout theirs{weights.size(), has_pairs && options.has("jit_compile"), averages};
  const std::vector<size_t> places = find_places(weights, stored, slots, theirs);
  for (size_t kind = 0; kind < wanted / weights.size(); ++kind) {
    for (size_t i = 0; i < weights.size(); ++i)
      targets[static_cast<int64_t>(ours.index(kind, i))] = slots[theirs.index(kind, places[i])];
  }
  if (class_name == "Nadam") upgraded.back() = nadam_momentum_product(options, upgraded[0].item());
  return upgraded;
}

}  // namespace lockstep
