#include <gmock/gmock.h>

#include <future>
#include <random>

#include "backend/cpu/cpu_device.h"
#include "graph/autodiff.h"
#include "graph/trace.h"
#include "lockstep/ops.h"
#include "ops/lstm.h"

// These go straight to the device, so that ThreadSanitizer's build needs nothing above it.
namespace lockstep {
namespace {

/// A function of some weights and then a batch. Its step gives the result and the gradients.
struct ThreadCase {
  std::vector<Shape> shapes;
  std::function<Tensor(const TensorList&)> function;

  Program program() const {
    std::vector<Type> types;
    for (const Shape& shape : shapes) types.push_back({DType::Float32, shape});
    const auto step = [&](const TensorList& in) {
      const Tensor y = function(in);
      const Tensor loss = mean(square(y));
      const Tensor no_fault = cast(loss < 0, DType::Int32);
      return joined({{no_fault, loss, y}, backpropagate({loss}, {ones_like(loss)}, in)});
    };
    Program program;
    program.graph = trace_function(types, step);
    program.state_count = count_of(shapes) - 1;
    program.split_feeds = {false};
    return program;
  }

  /// The bytes of each output.
  std::vector<std::string> run(Device& device, const Program& traced) const {
    std::mt19937 random(1);
    std::vector<std::shared_ptr<Buffer>> weights;
    std::vector<Buffer*> state;
    Array array;
    for (const Shape& shape : shapes) {
      array = Array::uninitialized(shape);
      for (float& value : std::span(array.data<float>(), array.size()))
        value = static_cast<float>(random() % 2001) / 5000 - 0.2F;
      if (count_of(state) < traced.state_count)
        state.push_back(weights.emplace_back(device.upload(array)).get());
    }
    const std::unique_ptr<Executable> executable = device.compile(traced);
    std::vector<std::string> outputs;
    for (const auto& output : executable->run(state, *executable->stage({array}, 1), {}).outputs) {
      const Array found = output->download();
      outputs.emplace_back(reinterpret_cast<const char*>(found.bytes()), found.byte_size());
    }
    return outputs;
  }
};

ThreadCase convnet_case(int64_t batch, int64_t side, int64_t width) {
  return {{{5, 5, 16, width},
           {3, 3, width, 2 * width},
           {3, 3, 1, 2 * width},
           {1, 1, 2 * width, width},
           {batch, side, side, 16}},
          [](const TensorList& x) {
            const Tensor stem = relu(conv2d(x[4], x[0], {2, "same"}));
            const Tensor wide = normalize(conv2d(stem, x[1], {1, "same"}), {0, 1, 2}, 0.1).value;
            const Tensor mixed = conv2d(conv2d(relu(wide), x[2], {1, "same"}), x[3]) + stem;
            return max_pool2d(max_pool2d(mixed, 3, {2, "same"}), 2, {2});
          }};
}

ThreadCase attention_case(int64_t batch, int64_t time, int64_t width) {
  return {{{2 * width, 2, width}, {2, width, 2 * width}, {2 * width}, {batch, time, 2 * width}},
          [](const TensorList& x) {
            const Tensor heads = einsum("btd,dhk->bthk", x[3], x[0]);
            const Tensor scores = softmax(einsum("bthk,bshk->bhts", heads, heads));
            const Tensor attended = einsum("bhts,bshk->bthk", scores, heads);
            const Tensor mixed = einsum("bthk,hkd->btd", attended, x[1]) + x[2] + x[3];
            return mean(tanh(normalize(mixed, {2}, 0.1).value) * x[2], {1});
          }};
}

ThreadCase recurrent_case(int64_t batch, int64_t units) {
  return {{{16, 4 * units}, {units, 4 * units}, {4 * units}, {batch, 6, 16}},
          [=](const TensorList& x) {
            const Tensor start = zeros({batch, units});
            return lstm(x[3], {x[0], x[2], x[1]}, start, start, {})[0];
          }};
}

void expect_same_bits_on_any_threads(const std::vector<ThreadCase>& cases) {
  std::vector<Program> programs;
  std::vector<std::vector<std::string>> expected;
  for (const ThreadCase& each : cases)
    expected.push_back(
        each.run(*make_cpu_device({.threads = 1}), programs.emplace_back(each.program())));
  for (const int threads : {3, 13, 64}) {
    const std::shared_ptr<Device> device = make_cpu_device({.threads = threads});
    for (size_t i = 0; i < cases.size(); ++i)
      EXPECT_TRUE(cases[i].run(*device, programs[i]) == expected[i])
          << "case " << i << " on " << threads;
  }
}

TEST(ThreadCounts, ChangeNoBit) {
  expect_same_bits_on_any_threads({convnet_case(1, 96, 32), convnet_case(8, 64, 32),
                                   attention_case(2, 528, 16), attention_case(9, 144, 32),
                                   recurrent_case(40, 48), recurrent_case(96, 16)});
}

// At a ragged edge a kernel loads a whole vector and drops the lanes that belong to its neighbour.
// ThreadSanitizer takes that for a race, so its run leaves this test out.
TEST(ThreadCounts, ChangeNoBitAtRaggedEdges) {
  expect_same_bits_on_any_threads({convnet_case(3, 53, 37), convnet_case(11, 61, 21),
                                   attention_case(3, 401, 13), attention_case(10, 151, 35),
                                   recurrent_case(37, 45), recurrent_case(77, 9)});
}

TEST(ThreadCounts, ASmallBatchIsSharedByTeams) {
  for (const ThreadCase& sliced : {convnet_case(8, 64, 32), attention_case(9, 144, 32)}) {
    EXPECT_THAT(make_cpu_device({.threads = 64})
                    ->parallelism(sliced.program())
                    .value_or(Parallelism{})
                    .kernels,
                testing::ContainsRegex("teams of [248]"));
  }
}

TEST(ThreadCounts, CallsThatCompeteForTheThreadsChangeNoBit) {
  const ThreadCase shared = attention_case(9, 144, 32);
  const Program program = shared.program();
  const std::shared_ptr<Device> device = make_cpu_device({.threads = 18});
  const std::vector<std::string> expected = shared.run(*device, program);
  std::vector<std::future<bool>> calls;
  while (calls.size() < 3)
    calls.push_back(
        std::async(std::launch::async, [&] { return shared.run(*device, program) == expected; }));
  for (std::future<bool>& call : calls) EXPECT_TRUE(call.get());
}

}  // namespace
}  // namespace lockstep
