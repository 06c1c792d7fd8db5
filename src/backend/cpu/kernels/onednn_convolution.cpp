#include <oneapi/dnnl/dnnl.hpp>

#include "backend/cpu/kernel.h"
#include "core/fail.h"
#include "graph/cost.h"

// Declared here because omp.h belongs to one compiler, and other tools cannot parse it.
extern "C" int omp_get_max_threads();
extern "C" void omp_set_num_threads(int threads);

// oneDNN 2.6 and 3.x. Each task runs a single-threaded primitive on a chunk of the batch, so
// OpenMP's threads never start and never spin against ours.
namespace lockstep::cpu {
namespace {

using Memory = dnnl::memory;
using Layout = Memory::format_tag;

class WithoutOpenMp {
 public:
  WithoutOpenMp() { omp_set_num_threads(1); }
  ~WithoutOpenMp() { omp_set_num_threads(previous_); }
  WithoutOpenMp(const WithoutOpenMp&) = delete;
  WithoutOpenMp& operator=(const WithoutOpenMp&) = delete;

 private:
  int previous_ = omp_get_max_threads();
};

int64_t floats_in(const Memory::desc& layout) {
  return round_up(ceil_div(static_cast<int64_t>(layout.get_size()), sizeof(float)), 16);
}

class OneDnnConvolution {
 public:
  OneDnnConvolution(const Graph& graph, const Node& node) : op_(node.op), output_(node.output()) {
    x_ = op_ == Op::ConvInputGrad ? output_ : node.inputs[0];
    weights_ = op_ == Op::ConvKernelGrad ? output_ : node.inputs[1];
    y_ = op_ == Op::Conv ? output_ : node.inputs[op_ == Op::ConvInputGrad ? 0 : 1];
    const int64_t batch = graph.shape(x_)[0];
    while (batch % chunks_ != 0) --chunks_;
    x_step_ = graph.elements(x_) / chunks_;
    y_step_ = graph.elements(y_) / chunks_;
    weight_count_ = graph.elements(weights_);

    const auto images = [&](const Shape& s) {
      return Memory::desc({batch / chunks_, s[3], s[1], s[2]}, Memory::data_type::f32,
                          Layout::nhwc);
    };
    x_layout_ = images(graph.shape(x_));
    y_layout_ = images(graph.shape(y_));
    const auto& window = node.get<Window>();
    const Shape& k = graph.shape(weights_);
    const bool grouped = window.groups > 1;
    const Memory::dims sizes =
        grouped ? Memory::dims{window.groups, k[3] / window.groups, k[2], k[0], k[1]}
                : Memory::dims{k[3], k[2], k[0], k[1]};
    plain_weights_ = {sizes, Memory::data_type::f32, grouped ? Layout::hwigo : Layout::hwio};

    const WithoutOpenMp single;
    create(window, {sizes, Memory::data_type::f32, Layout::any});
  }

  int64_t shared_scratch() const {
    return op_ == Op::ConvKernelGrad ? chunks_ * weight_count_ : floats_in(packed_weights_);
  }
  int64_t thread_scratch() const {
    return floats_in(scratch_layout_) +
           (op_ == Op::ConvKernelGrad ? floats_in(packed_weights_) : 0) + 1;
  }

  std::vector<Loop> loops(double flops) const {
    const double products = product_time(1) * flops / 2 / static_cast<double>(chunks_);
    return {Loop::of_equal(chunks_, products + memory_time(x_step_ + y_step_ + weight_count_)),
            op_ == Op::ConvKernelGrad ? sum_parts_loop(chunks_, weight_count_)
                                      : Loop::serial(memory_time(2 * weight_count_))};
  }

  void operator()(const Frame& frame) const {
    if (op_ != Op::ConvKernelGrad) {
      execute(reorder_, {{DNNL_ARG_FROM, view(plain_weights_, frame.at(weights_))},
                         {DNNL_ARG_TO, view(packed_weights_, frame.scratch)}});
    }
    frame.pool.run(chunks_,
                   [&](int64_t chunk, float* scratch) { run_chunk(frame, chunk, scratch); });
    if (op_ == Op::ConvKernelGrad)
      sum_parts(frame.pool, frame.scratch, chunks_, weight_count_, frame.at(output_));
  }

 private:
  /// The one difference between the two versions.
  template <class Primitive, class... Head, class... Hint>
  auto describe_primitive(const std::tuple<Head...>& head, const Window& window,
                          const Hint&... hint) const {
    const auto& [h, w, groups] = window;
    const auto geometry = std::tuple(
        Memory::dims{h.stride, w.stride}, Memory::dims{h.dilation - 1, w.dilation - 1},
        Memory::dims{h.pad_before, w.pad_before},
        Memory::dims{std::max<int64_t>(h.pad_after(), 0), std::max<int64_t>(w.pad_after(), 0)});
    dnnl::primitive_attr attributes;
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    using Description = typename Primitive::primitive_desc;
#if DNNL_VERSION_MAJOR >= 3
    return std::make_from_tuple<Description>(
        std::tuple_cat(std::tie(engine_), head, geometry, std::tie(hint..., attributes)));
#else
    return Description(
        std::make_from_tuple<typename Primitive::desc>(std::tuple_cat(head, geometry)), attributes,
        engine_, hint...);
#endif
  }

  void create(const Window& window, const Memory::desc& any_weights) {
    const auto operands =
        std::tuple(dnnl::algorithm::convolution_direct, x_layout_, any_weights, y_layout_);
    const auto forward = describe_primitive<dnnl::convolution_forward>(
        std::tuple_cat(std::tuple(dnnl::prop_kind::forward_training), operands), window);
    dnnl::primitive_desc chosen = forward;
    if (op_ == Op::ConvInputGrad)
      chosen = describe_primitive<dnnl::convolution_backward_data>(operands, window, forward);
    if (op_ == Op::ConvKernelGrad)
      chosen = describe_primitive<dnnl::convolution_backward_weights>(operands, window, forward);
    primitive_ = dnnl::primitive(chosen);
    scratch_layout_ = chosen.scratchpad_desc();
    const bool writes_weights = op_ == Op::ConvKernelGrad;
    packed_weights_ = writes_weights ? chosen.diff_weights_desc(0) : chosen.weights_desc(0);
    reorder_ = dnnl::reorder(
        dnnl::reorder::primitive_desc(engine_, writes_weights ? packed_weights_ : plain_weights_,
                                      engine_, writes_weights ? plain_weights_ : packed_weights_));
  }

  Memory view(const Memory::desc& layout, float* data) const { return {layout, engine_, data}; }

  void execute(const dnnl::primitive& primitive,
               const std::unordered_map<int, Memory>& arguments) const {
    const WithoutOpenMp single;
    primitive.execute(dnnl::stream(engine_), arguments);
  }

  void run_chunk(const Frame& frame, int64_t chunk, float* scratch) const {
    const bool writes_weights = op_ == Op::ConvKernelGrad;
    const Memory weights = view(
        packed_weights_, writes_weights ? scratch + floats_in(scratch_layout_) : frame.scratch);
    execute(primitive_, {{op_ == Op::ConvInputGrad ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC,
                          view(x_layout_, frame.at(x_) + chunk * x_step_)},
                         {op_ == Op::Conv ? DNNL_ARG_DST : DNNL_ARG_DIFF_DST,
                          view(y_layout_, frame.at(y_) + chunk * y_step_)},
                         {writes_weights ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS, weights},
                         {DNNL_ARG_SCRATCHPAD, view(scratch_layout_, scratch)}});
    if (writes_weights) {
      execute(reorder_,
              {{DNNL_ARG_FROM, weights},
               {DNNL_ARG_TO, view(plain_weights_, frame.scratch + chunk * weight_count_)}});
    }
  }

  Op op_;
  ValueId output_, x_, weights_, y_;
  int64_t chunks_ = 8;
  int64_t x_step_, y_step_, weight_count_;
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  Memory::desc x_layout_, y_layout_, plain_weights_, packed_weights_, scratch_layout_;
  dnnl::primitive primitive_;
  dnnl::primitive reorder_;
};

}  // namespace

Kernel plan_onednn_convolution(const Graph& graph, const Node& node) {
  Kernel kernel = kernel_for(node);
  try {
    OneDnnConvolution convolution(graph, node);
    kernel.shared_scratch = convolution.shared_scratch();
    kernel.thread_scratch = convolution.thread_scratch();
    kernel.loops = convolution.loops(count_flops(graph, node));
    kernel.run = std::move(convolution);
  } catch (const dnnl::error& error) {
    fail("oneDNN cannot run {} with a window of {}: {}", kernel.name, describe(node.attributes),
         error.what());
  }
  return kernel;
}

}  // namespace lockstep::cpu
