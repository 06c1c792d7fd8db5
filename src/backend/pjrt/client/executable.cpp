#include "backend/pjrt/client/executable.h"

#include <chrono>
#include <thread>

#include "backend/pjrt/client/compilation.h"
#include "backend/replica_group.h"
#include "graph/cost.h"

namespace lockstep::pjrt {
namespace {

struct DeviceFeeds : Feeds {
  std::shared_ptr<const Client> client;
  /// For each replica: the stacked feeds, then the number of steps.
  std::vector<std::vector<Owned<PJRT_Buffer>>> buffers;
};

class LoadedProgram : public Executable {
 public:
  LoadedProgram(std::shared_ptr<const Client> client, const Program& program)
      : client_(std::move(client)),
        plugin_(client_->plugin()),
        updated_(program.updated),
        split_feeds_(program.split_feeds),
        feed_types_(program.graph.types({program.graph.parameters.begin() + program.state_count,
                                         program.graph.parameters.end()})),
        output_types_(program.graph.types(program.outputs())),
        most_steps_(program.most_steps) {
    for (Type& type : output_types_) {
      if (program.stack_outputs) type.shape = Shape{most_steps_} + type.shape;
    }
    Compilation compilation(program, client_->device_ids());
    // With it, a maximum may lose a NaN.
    if (client_->is_cpu()) compilation.turn_off("xla_cpu_enable_fast_min_max");
    if (client_->is_cpu() && load_without_xnnpack(compilation)) return;
    load(compilation);
  }

  std::unique_ptr<Feeds> stage(std::vector<Array> arrays, int steps) override {
    std::vector<Array> stacks;
    for (int replica = 0; replica < replicas(); ++replica) {
      for (size_t feed = 0; feed < feed_types_.size(); ++feed) {
        const Type& type = feed_types_[feed];
        stacks.push_back(Array::uninitialized(Shape{most_steps_} + type.shape, type.dtype));
        for (int step = 0; step < steps; ++step) {
          const Array& rows = arrays[step * feed_types_.size() + feed];
          std::memcpy(stacks.back().bytes() + step * byte_size(type),
                      rows_for_replica(rows, split_feeds_[feed], replica, replicas()),
                      byte_size(type));
        }
      }
    }
    return lend(std::move(stacks), steps);
  }

  // A full stack for one replica is already what the program takes, and needs no copy.
  std::unique_ptr<Feeds> stage_stack(const std::vector<Array>& stacks, int steps) override {
    if (replicas() == 1 && steps == most_steps_) return lend(stacks, steps);
    return Executable::stage_stack(stacks, steps);
  }

  Outcome run(std::span<Buffer* const> state, const Feeds& feeds,
              const std::function<void()>& meanwhile) override {
    std::vector<Owned<PJRT_Event>> done;
    std::vector<std::vector<Owned<PJRT_Buffer>>> results =
        launch(state, static_cast<const DeviceFeeds&>(feeds), done);
    for (int replica = 0; replica < replicas(); ++replica) {
      for (size_t i = 0; i < updated_.size(); ++i)
        static_cast<DeviceBuffer*>(state[updated_[i]])->copies[replica] =
            std::move(results[replica][i]);
    }
    if (meanwhile) meanwhile();
    for (const Owned<PJRT_Event>& event : done) wait_for(event.get());

    auto result = results[0].begin() + std::ssize(updated_);
    const std::vector<float> status =
        client_->download((result++)->get(), {DType::Float32, {3}}).to_vector();
    Outcome outcome{static_cast<int>(status[0]), static_cast<int>(status[1]), status[2], {}};
    for (const Type& type : output_types_) {
      const auto output = std::make_shared<DeviceBuffer>(client_, type);
      output->copies.push_back(std::move(*result++));
      outcome.outputs.push_back(output);
    }
    return outcome;
  }

  int64_t scratch_bytes() const override {
    return take_scratch_bytes(
        plugin_,
        plugin_
            .ask(&PJRT_Api::PJRT_LoadedExecutable_GetExecutable,
                 &PJRT_LoadedExecutable_GetExecutable_Args::loaded_executable, executable_.get())
            .executable);
  }

 private:
  int replicas() const { return client_->layout().local; }

  /// Takes the stack of each feed, for one replica after another.
  std::unique_ptr<Feeds> lend(std::vector<Array> stacks, int steps) const {
    auto feeds = std::make_unique<DeviceFeeds>();
    feeds->steps = steps;
    feeds->client = client_;
    feeds->arrays = std::move(stacks);
    auto stack = feeds->arrays.begin();
    for (int replica = 0; replica < replicas(); ++replica) {
      std::vector<Owned<PJRT_Buffer>>& buffers = feeds->buffers.emplace_back();
      for (const Type& type : feed_types_) {
        buffers.push_back(client_->lend((stack++)->bytes(),
                                        {type.dtype, Shape{most_steps_} + type.shape}, replica));
      }
      buffers.push_back(client_->upload(&steps, {DType::Int32, {}}, replica));
    }
    return feeds;
  }

  void load(Compilation& compilation) {
    Arguments<PJRT_Client_Compile_Args> arguments;
    arguments.client = client_->handle();
    compilation.fill(arguments);
    plugin_.call(&PJRT_Api::PJRT_Client_Compile, arguments);
    executable_ = plugin_.own(arguments.executable, &PJRT_Api::PJRT_LoadedExecutable_Destroy,
                              &PJRT_LoadedExecutable_Destroy_Args::executable);
  }

  // XNNPACK's kernels wait for the plugin's other threads. When those wait in an all-reduce, the
  // plugin stalls and then aborts. False if the plugin has no such option.
  bool load_without_xnnpack(Compilation compilation) {
    constexpr std::string_view kOption = "xla_cpu_use_xnnpack";
    compilation.turn_off(kOption);
    try {
      load(compilation);
    } catch (const Error& error) {
      if (std::string_view(error.what()).find(kOption) == std::string_view::npos) throw;
    }
    return executable_ != nullptr;
  }

  std::vector<std::vector<Owned<PJRT_Buffer>>> launch(std::span<Buffer* const> state,
                                                      const DeviceFeeds& feeds,
                                                      std::vector<Owned<PJRT_Event>>& done) const {
    std::vector<std::vector<PJRT_Buffer*>> inputs(replicas());
    std::vector outputs(replicas(),
                        std::vector<PJRT_Buffer*>(updated_.size() + 1 + output_types_.size()));
    std::vector<PJRT_Buffer* const*> input_lists;
    std::vector<PJRT_Buffer**> output_lists;
    for (int replica = 0; replica < replicas(); ++replica) {
      for (Buffer* const buffer : state)
        inputs[replica].push_back(static_cast<DeviceBuffer*>(buffer)->copies[replica].get());
      for (const Owned<PJRT_Buffer>& buffer : feeds.buffers[replica])
        inputs[replica].push_back(buffer.get());
      input_lists.push_back(inputs[replica].data());
      output_lists.push_back(outputs[replica].data());
    }
    std::vector<PJRT_Event*> events(replicas());
    Arguments<PJRT_ExecuteOptions> options;
    Arguments<PJRT_LoadedExecutable_Execute_Args> arguments;
    arguments.executable = executable_.get();
    arguments.options = &options;
    arguments.argument_lists = input_lists.data();
    arguments.num_devices = replicas();
    arguments.num_args = inputs[0].size();
    arguments.output_lists = output_lists.data();
    arguments.device_complete_events = events.data();
    plugin_.call(&PJRT_Api::PJRT_LoadedExecutable_Execute, arguments);

    std::vector<std::vector<Owned<PJRT_Buffer>>> results(replicas());
    for (int replica = 0; replica < replicas(); ++replica) {
      done.push_back(plugin_.own(events[replica]));
      for (PJRT_Buffer* const buffer : outputs[replica])
        results[replica].push_back(plugin_.own(buffer));
    }
    return results;
  }

  // With several hosts, a program waits for the others on the device, where nothing times out.
  void wait_for(PJRT_Event* event) const {
    const auto deadline = std::chrono::steady_clock::now() +
                          std::chrono::duration<double>(client_->timeout_seconds());
    while (client_->layout().hosts() > 1 &&
           !plugin_.ask(&PJRT_Api::PJRT_Event_IsReady, &PJRT_Event_IsReady_Args::event, event)
                .is_ready) {
      require(std::chrono::steady_clock::now() < deadline,
              "the device did not finish within {} seconds; another host may have died or frozen",
              client_->timeout_seconds());
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
    plugin_.await(event);
  }

  std::shared_ptr<const Client> client_;
  const Plugin& plugin_;
  Owned<PJRT_LoadedExecutable> executable_;
  std::vector<int> updated_;
  std::vector<bool> split_feeds_;
  std::vector<Type> feed_types_;
  std::vector<Type> output_types_;
  int most_steps_;
};

}  // namespace

std::unique_ptr<Executable> compile_and_load(const std::shared_ptr<const Client>& client,
                                             const Program& program) {
  return std::make_unique<LoadedProgram>(client, program);
}

}  // namespace lockstep::pjrt
