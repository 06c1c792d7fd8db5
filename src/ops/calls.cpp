#include <cmath>

#include "graph/autodiff.h"
#include "graph/bodies.h"
#include "ops/families.h"

// Ops that run a body once.
namespace lockstep {
namespace {

Types infer_call(const Types& inputs, const Attributes& attributes) {
  const auto& spec = std::get<BodySpec>(attributes);
  Types outputs = spec.body().types(spec.body().results);
  for (const auto& body : spec.bodies) {
    require(body->types(body->parameters) == inputs && body->types(body->results) == outputs,
            "a body does not fit the operands {}", join(inputs));
  }
  return outputs;
}

TensorList inline_body(const TensorList& inputs, const Attributes& attributes) {
  return replay(std::get<BodySpec>(attributes).body(), inputs);
}

TensorList cond_gradient(const Backward& b) {
  const BodySpec& spec = *b.node.bodies();
  const auto back_through = [&](int branch) {
    return [&b, &spec, branch] {
      return or_zeros(pull_back(*spec.bodies[branch], b.inputs, b.cotangents, b.wanted), b.inputs);
    };
  };
  return cond(b.inputs[spec.predicate], back_through(0), back_through(1));
}

/// The second computation reads its operands through a choice that depends on the cotangents and
/// never changes them. So no pass, ours or a device's, can merge it with the first or run it early.
TensorList remat_gradient(const Backward& b) {
  const BodySpec& spec = *b.node.bodies();
  Tensor arrived = zeros({});
  for (const Tensor& cotangent : b.cotangents) {
    if (cotangent.defined())
      arrived = arrived + sum(cast(stop_gradient(cotangent), DType::Float32));
  }
  const Tensor never = arrived < -INFINITY;
  TensorList delayed = b.inputs;
  for (size_t i = 0; i < delayed.size(); ++i) {
    if (!spec.is_implicit[i]) delayed[i] = where(never, zeros_like(delayed[i]), delayed[i]);
  }
  return pull_back(spec.body(), delayed, b.cotangents, b.wanted);
}

TensorList custom_gradient_gradient(const Backward& b) {
  const BodySpec& spec = *b.node.bodies();
  TensorList others = b.cotangents;
  TensorList parts = spec.backward(b.outputs, others);
  parts.resize(b.inputs.size());
  const auto add_parts = [&](const TensorList& cotangents, const std::vector<bool>& wanted) {
    if (!contains(wanted, true) || std::ranges::none_of(cotangents, &Tensor::defined)) return;
    const TensorList more = pull_back(spec.body(), b.inputs, cotangents, wanted);
    for (size_t i = 0; i < parts.size(); ++i) {
      if (more[i].defined()) parts[i] = parts[i].defined() ? parts[i] + more[i] : more[i];
    }
  };
  // The user's gradient leaves two things: what the function only used, and, in a gradient of the
  // gradient, the values that it kept.
  TensorList returned = b.cotangents;
  for (size_t i = 0; i < others.size(); ++i) {
    if (others[i].defined()) returned[i] = {};
  }
  std::vector<bool> only_used = b.wanted;
  for (size_t i = 0; i < only_used.size(); ++i) only_used[i] = only_used[i] && spec.is_implicit[i];
  add_parts(returned, only_used);
  add_parts(others, b.wanted);
  return parts;
}

/// Traces the user's gradient inside the body of their function, whose values it may use.
TracedBodies trace_backward(const WithGradient& forward, const TensorList& inputs) {
  require(forward.gradient != nullptr, "custom_gradient: the function gave no gradient");
  const auto backward = [&](const TensorList& cotangents) {
    TensorList parts = forward.gradient(cotangents);
    require(parts.size() == inputs.size(),
            "custom_gradient: expected a gradient for each of {} inputs, got {}", inputs.size(),
            parts.size());
    for (size_t i = 0; i < parts.size(); ++i) {
      parts[i] = cast(or_zeros(parts[i], inputs[i]), inputs[i].dtype());
      require(parts[i].shape() == inputs[i].shape(),
              "custom_gradient: input {} has shape {}, but its gradient has shape {}", i,
              inputs[i].shape(), parts[i].shape());
    }
    return parts;
  };
  return trace_bodies(types_of(forward.outputs), {backward});
}

}  // namespace

std::vector<OpRules> call_rules() {
  return {{Op::Cond, "cond", infer_call, no_axes, cond_gradient},
          {Op::Remat, "remat", infer_call, no_axes, remat_gradient, inline_body},
          {Op::CustomGradient, "custom_gradient", infer_call, no_axes, custom_gradient_gradient,
           inline_body}};
}

Tensor as_predicate(const Tensor& value, std::string_view function) {
  require(value.shape().elements() == 1,
          "{}: the condition must be one value, got shape {}. Reduce it with any or all, or choose "
          "by element with where",
          function, value.shape());
  return reshape(cast(value, DType::Bool), {});
}

TensorList cond(const Tensor& predicate, const Branch& if_true, const Branch& if_false) {
  const TensorList choice = {as_predicate(predicate, "cond")};
  const TracedBodies traced =
      trace_bodies(types_of(choice), {[&](const TensorList&) { return if_true(); },
                                      [&](const TensorList&) { return if_false(); }});
  const auto results_of = [&](const Graph& graph) {
    return graph.types({graph.results.begin() + traced.cells(), graph.results.end()});
  };
  require(results_of(traced.graphs[0]) == results_of(traced.graphs[1]),
          "cond: one branch returns [{}], and the other [{}]", join(results_of(traced.graphs[0])),
          join(results_of(traced.graphs[1])));
  BodySpec spec = traced.spec();
  spec.predicate = traced.cells();
  return traced.conclude(emit_many(Op::Cond, traced.operands(choice), spec));
}

TensorList remat(const TensorFunction& function, const TensorList& inputs) {
  TensorList masks;
  const auto with_masks = [&](TensorList in) {
    for (size_t i = 0; i < in.size(); ++i) in[i] = in[i].with_mask(inputs[i].mask());
    TensorList results = function(in);
    for (const Tensor& result : results) masks.push_back(result.mask());
    for (const Tensor& mask : masks) {
      if (mask.defined()) results.push_back(mask);
    }
    return results;
  };
  const TracedBodies traced = trace_bodies(types_of(inputs), {with_masks});
  BodySpec spec = traced.spec();
  spec.is_implicit.resize(traced.cells() + inputs.size());
  for (int i = 0; i < count_of(traced.captured); ++i)
    spec.is_implicit.push_back(i < traced.read_cells && is_float(traced.captured[i].dtype()));
  TensorList outputs = traced.conclude(emit_many(Op::Remat, traced.operands(inputs), spec));
  for (size_t i = 0, next = masks.size(); i < masks.size(); ++i) {
    if (masks[i].defined()) outputs[i] = outputs[i].with_mask(outputs[next++]);
  }
  return sublist(outputs, 0, count_of(masks));
}

// The body also returns what the gradient uses of it.
TensorList custom_gradient(const std::function<WithGradient(const TensorList&)>& function,
                           const TensorList& inputs) {
  TracedBodies backward;
  int returned = 0;
  const auto forward = [&](const TensorList& in) {
    const WithGradient result = function(in);
    returned = count_of(result.outputs);
    backward = trace_backward(result, in);
    return joined({result.outputs, std::exchange(backward.captured, {})});
  };
  const TracedBodies traced = trace_bodies(types_of(inputs), {forward});
  BodySpec spec = traced.spec();
  spec.is_implicit.assign(traced.cells() + inputs.size() + traced.captured.size(), true);
  std::fill_n(spec.is_implicit.begin() + traced.cells(), inputs.size(), false);
  spec.backward = [backward, returned, first = traced.cells()](const TensorList& outputs,
                                                               TensorList& cotangents) {
    const TensorList own = sublist(cotangents, first, returned);
    if (std::ranges::none_of(own, &Tensor::defined)) return TensorList();
    std::fill_n(cotangents.begin() + first, returned, Tensor());
    const TensorList arguments = backward.operands(
        joined({or_zeros(own, sublist(outputs, first)), sublist(outputs, first + returned)}));
    return joined({TensorList(first), backward.conclude(replay(backward.graphs[0], arguments))});
  };
  const TensorList outputs = emit_many(Op::CustomGradient, traced.operands(inputs), spec);
  return sublist(traced.conclude(outputs), 0, returned);
}

}  // namespace lockstep
