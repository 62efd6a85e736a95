#include <array>
#include <cmath>

#include "base/fail.hpp"
#include "formats/onnx/call.hpp"

namespace windlass::onnx {
namespace {

using enum op::UnaryFunction;
using op::BinaryFunction;

Value number(double value) { return Builder::scalar(value); }

template <op::UnaryFunction kFunction>
Values unary(Builder& b, const Call& in) {
  return {b.unary({kFunction}, in[0])};
}

Value negated(Builder& b, const Value& x) { return b.scale(x, -1); }
Value larger(Builder& b, const Value& x, const Value& y) { return b.binary(BinaryFunction::max, x, y); }
Value smaller(Builder& b, const Value& x, const Value& y) {
  return negated(b, larger(b, negated(b, x), negated(b, y)));
}
Value plus(Builder& b, const Value& x, const Value& y) { return b.add(x, y); }
Value at_least(Builder& b, const Value& x, const Value& y) { return b.add(b.greater(x, y), b.equal(x, y)); }

Value sign(Builder& b, const Value& x) {
  return b.subtract(b.greater(x, number(0)).as(x.kind), b.greater(number(0), x));
}

Value truncated(Builder& b, const Value& x) {
  return b.detach(b.multiply(b.unary({floor}, b.unary({abs}, x)), sign(b, x)));
}

/// Halves go to the even neighbour.
Value rounded(Builder& b, const Value& x) {
  const Value below = b.unary({floor}, x);
  const Value rest = b.subtract(x, below);
  const Value odd = b.subtract(below, b.scale(b.unary({floor}, b.scale(below, 0.5)), 2));
  return b.add(below, b.add(b.greater(rest, number(0.5)), b.multiply(b.equal(rest, number(0.5)), b.detach(odd))));
}

Value is_infinite(Builder& b, const Call& in) {
  const auto detects = [&](const char* side, double infinity) { return number(in.flag(side, true) ? infinity : NAN); };
  return b.add(b.equal(in[0], detects("detect_positive", INFINITY)),
               b.equal(in[0], detects("detect_negative", -INFINITY)));
}

Value hyperbolic_cosine(Builder& b, const Value& x) {
  return b.scale(b.add(b.unary({exp}, x), b.unary({exp}, negated(b, x))), 0.5);
}

Value cast(Builder& b, const Value& x, Kind kind) {
  if (kind == x.kind) return x;
  if (kind == Kind::boolean) return b.is_zero(b.is_zero(x));
  return kind == Kind::integer && x.kind == Kind::real ? truncated(b, x.as(kind)) : x.as(kind);
}

/// Over any number of inputs.
template <auto kCombine>
Values combined(Builder& b, const Call& in) {
  const Values all = in.all();
  Value result = all.front();
  for (const Value& next : std::span(all).subspan(1)) result = kCombine(b, result, next);
  return {result};
}

Values divide(Builder& b, const Call& in) {
  const Value quotient = b.divide(in[0], in[1]);
  return {quotient.kind == Kind::real ? quotient : truncated(b, quotient)};
}

Values modulo(Builder& b, const Call& in) {
  const Value quotient = b.divide(in[0], in[1]);
  return {b.subtract(in[0], b.multiply(in.flag("fmod") ? truncated(b, quotient) : b.unary({floor}, quotient), in[1]))};
}

Values raise(Builder& b, const Call& in) {
  if (in[0].known || !in[1].known || in[1].count() != 1 || in[1].rank() > in[0].rank() || in.number(1, 1) == 0) {
    return {b.binary(BinaryFunction::power, in[0], in[1])};
  }
  const auto exponent = static_cast<float>(in.number(1, 1));
  return {b.unary({exponent == 2 ? square : exponent == 0.5F ? sqrt : power, exponent}, in[0])};
}

Values clamp(Builder& b, const Call& in) {
  const auto is_fixed = [&](std::size_t i) { return !in.has(i) || in[i].known || in[i].stored != nullptr; };
  if (is_fixed(1) && is_fixed(2)) {
    const auto lowest = static_cast<float>(in.number(1, -INFINITY));
    return {b.unary({clip, lowest, static_cast<float>(in.number(2, INFINITY))}, in[0])};
  }
  const Value raised = in.has(1) ? larger(b, in[1], in[0]) : in[0];
  return {in.has(2) ? smaller(b, in[2], raised) : raised};
}

Value exponential_unit(Builder& b, const Value& x, float alpha) {
  if (alpha < 0) refuse("alpha must not be negative");
  return b.unary({elu, alpha}, x);
}

Values identity(Builder& b, const Call& in) {
  return {in.context.roles.detached.contains(in.node.outputs.front()) ? b.detach(in[0]) : in[0]};
}

#define WINDLASS_RULE(...) [](Builder& b, const Call& in) -> Values { return {__VA_ARGS__}; }

constexpr std::array kOperators{
    Operator{"Abs", unary<abs>},
    Operator{"Add", combined<plus>},
    Operator{"And", WINDLASS_RULE(b.multiply(in[0], in[1]))},
    Operator{"Cast", WINDLASS_RULE(cast(b, in[0], kind_of(in.integer("to"))))},
    Operator{"CastLike", WINDLASS_RULE(cast(b, in[0], in[1].kind)), 0b10},
    Operator{"Ceil", WINDLASS_RULE(negated(b, b.unary({floor}, negated(b, in[0]))))},
    Operator{"Celu",
             WINDLASS_RULE(b.scale(b.unary({elu, 1}, b.scale(in[0], 1 / in.real("alpha", 1))), in.real("alpha", 1)))},
    Operator{"Clip", clamp, 0b110},
    Operator{"Cos", unary<cos>},
    Operator{"Cosh", WINDLASS_RULE(hyperbolic_cosine(b, in[0]))},
    Operator{"Div", divide},
    Operator{"Elu", WINDLASS_RULE(exponential_unit(b, in[0], in.real("alpha", 1)))},
    Operator{"Equal", WINDLASS_RULE(b.equal(in[0], in[1]))},
    Operator{"Erf", unary<erf>},
    Operator{"Exp", unary<exp>},
    Operator{"Floor", unary<floor>},
    Operator{"Gelu",
             WINDLASS_RULE(b.unary({in.choice("approximate", {"none", "tanh"}) == "none" ? gelu : gelu_tanh}, in[0]))},
    Operator{"Greater", WINDLASS_RULE(b.greater(in[0], in[1]))},
    Operator{"GreaterOrEqual", WINDLASS_RULE(at_least(b, in[0], in[1]))},
    Operator{"HardSigmoid", WINDLASS_RULE(b.unary({clip, 0, 1}, b.add(b.scale(in[0], in.real("alpha", 0.2F)),
                                                                      number(in.real("beta", 0.5F)))))},
    Operator{"HardSwish", unary<hard_swish>},
    Operator{"Identity", identity},
    Operator{"IsInf", WINDLASS_RULE(is_infinite(b, in))},
    Operator{"IsNaN", WINDLASS_RULE(b.is_zero(b.equal(in[0], in[0])))},
    Operator{"LeakyRelu", WINDLASS_RULE(b.unary({relu, in.real("alpha", 0.01F)}, in[0]))},
    Operator{"Less", WINDLASS_RULE(b.greater(in[1], in[0]))},
    Operator{"LessOrEqual", WINDLASS_RULE(at_least(b, in[1], in[0]))},
    Operator{"Log", unary<log>},
    Operator{"Max", combined<larger>},
    Operator{"Mean", WINDLASS_RULE(b.scale(combined<plus>(b, in)[0], 1 / static_cast<double>(in.node.inputs.size())))},
    Operator{"Min", combined<smaller>},
    Operator{"Mish", WINDLASS_RULE(b.multiply(in[0], b.unary({tanh}, b.unary({softplus}, in[0]))))},
    Operator{"Mod", modulo},
    Operator{"Mul", WINDLASS_RULE(b.multiply(in[0], in[1]))},
    Operator{"Neg", WINDLASS_RULE(negated(b, in[0]))},
    Operator{"Not", WINDLASS_RULE(b.is_zero(in[0]))},
    Operator{"Or", combined<larger>},
    Operator{"PRelu", WINDLASS_RULE(b.where(b.greater(in[0], number(0)), in[0], b.multiply(in[0], in[1])))},
    Operator{"Pow", raise, 0b10},
    Operator{"Reciprocal", WINDLASS_RULE(b.divide(number(1), in[0]))},
    Operator{"Relu", unary<relu>},
    Operator{"Round", WINDLASS_RULE(rounded(b, in[0]))},
    Operator{"Selu", WINDLASS_RULE(b.scale(exponential_unit(b, in[0], in.real("alpha", 1.6732632F)),
                                           in.real("gamma", 1.050701F)))},
    Operator{"Sigmoid", unary<sigmoid>},
    Operator{"Sign", WINDLASS_RULE(sign(b, in[0]))},
    Operator{"Sin", unary<sin>},
    Operator{"Sinh", WINDLASS_RULE(b.multiply(b.unary({tanh}, in[0]), hyperbolic_cosine(b, in[0])))},
    Operator{"Softplus", unary<softplus>},
    Operator{"Softsign", WINDLASS_RULE(b.divide(in[0], b.add(b.unary({abs}, in[0]), number(1))))},
    Operator{"Sqrt", unary<sqrt>},
    Operator{"Sub", WINDLASS_RULE(b.subtract(in[0], in[1]))},
    Operator{"Sum", combined<plus>},
    Operator{"Swish", WINDLASS_RULE(b.multiply(in[0], b.unary({sigmoid}, b.scale(in[0], in.real("alpha", 1)))))},
    Operator{"Tan", WINDLASS_RULE(b.divide(b.unary({sin}, in[0]), b.unary({cos}, in[0])))},
    Operator{"Tanh", unary<tanh>},
    Operator{"Where", WINDLASS_RULE(b.where(in[0], in[1], in[2]))},
    Operator{"Xor", WINDLASS_RULE(b.is_zero(b.equal(in[0], in[1])))},
};

}  // namespace

std::span<const Operator> elementwise_operators() { return kOperators; }

}  // namespace windlass::onnx
