#include "backend/pjrt/client/executable.h"

#include "backend/pjrt/client/compilation.h"
#include "backend/pjrt/step_grouping.h"
#include "backend/replica_group.h"

namespace lockstep::pjrt {
namespace {

struct DeviceFeeds : Feeds {
  std::shared_ptr<const Client> client;
  /// For each replica: the stacks of each feed, then the number of steps.
  std::vector<std::vector<Owned<PJRT_Buffer>>> buffers;
};

class LoadedProgram : public Executable {
 public:
  LoadedProgram(std::shared_ptr<const Client> client, const Program& program,
                Owned<PJRT_LoadedExecutable> loaded, uint32_t checksum)
      : client_(std::move(client)),
        plugin_(client_->plugin()),
        executable_(std::move(loaded)),
        checksum_(checksum),
        updated_(program.updated),
        split_feeds_(program.split_feeds),
        feed_types_(program.graph.types({program.graph.parameters.begin() + program.state_count,
                                         program.graph.parameters.end()})),
        output_types_(program.graph.types(program.outputs())),
        most_steps_(program.most_steps),
        stack_ends_(feed_stack_ends(program, client_->platform())) {
    for (Type& type : output_types_) {
      if (program.stack_outputs) type.shape = Shape{most_steps_} + type.shape;
    }
  }

  std::unique_ptr<Feeds> stage(std::vector<Array> arrays, int steps) override {
    return lend(steps, [&](int replica, size_t feed, int first, int end) {
      const Type& type = feed_types_[feed];
      Array stack = Array::uninitialized(Shape{end - first} + type.shape, type.dtype);
      for (int step = first; step < std::min(end, steps); ++step) {
        const Array& rows = arrays[step * feed_types_.size() + feed];
        std::memcpy(stack.bytes() + (step - first) * byte_size(type),
                    rows_for_replica(rows, split_feeds_[feed], replica, replicas()),
                    byte_size(type));
      }
      return stack;
    });
  }

  // A full stack for one replica is already what the program takes, and needs no copy.
  std::unique_ptr<Feeds> stage_stack(const std::vector<Array>& stacks, int steps) override {
    if (replicas() > 1 || steps < most_steps_) return Executable::stage_stack(stacks, steps);
    return lend(steps, [&](int /*replica*/, size_t feed, int first, int end) {
      return stacks[feed].reshape(Shape{steps} + feed_types_[feed].shape).rows(first, end);
    });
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
    for (const Owned<PJRT_Event>& event : done) client_->wait_for_launch(event.get());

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

  /// Each stack is on its way while the next is made, and none is waited for.
  std::unique_ptr<Feeds> lend(int steps,
                              const std::function<Array(int, size_t, int, int)>& make_stack) const {
    auto feeds = std::make_unique<DeviceFeeds>();
    feeds->steps = steps;
    feeds->client = client_;
    for (int replica = 0; replica < replicas(); ++replica) {
      std::vector<Owned<PJRT_Buffer>>& buffers = feeds->buffers.emplace_back();
      const auto send = [&](Array array) {
        return client_->lend(feeds->arrays.emplace_back(std::move(array)), replica);
      };
      for (size_t feed = 0; feed < feed_types_.size(); ++feed) {
        const Type& type = feed_types_[feed];
        int first = 0;
        for (const int end : stack_ends_) {
          buffers.push_back(
              first < steps
                  ? send(make_stack(replica, feed, first, end))
                  : client_->allocate({type.dtype, Shape{end - first} + type.shape}, replica));
          first = end;
        }
      }
      buffers.push_back(send(Array::full({}, steps, DType::Int32)));
    }
    return feeds;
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
    options.launch_id = client_->next_launch_id(checksum_);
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

  std::shared_ptr<const Client> client_;
  const Plugin& plugin_;
  Owned<PJRT_LoadedExecutable> executable_;
  uint32_t checksum_;
  std::vector<int> updated_;
  std::vector<bool> split_feeds_;
  std::vector<Type> feed_types_;
  std::vector<Type> output_types_;
  int most_steps_;
  std::vector<int> stack_ends_;
};

}  // namespace

std::unique_ptr<Executable> make_executable(std::shared_ptr<const Client> client,
                                            const Program& program,
                                            Owned<PJRT_LoadedExecutable> loaded,
                                            uint32_t checksum) {
  return std::make_unique<LoadedProgram>(std::move(client), program, std::move(loaded), checksum);
}

}  // namespace lockstep::pjrt
