// Evaluates a formula that comes with the data. `analysis/select/formula.rs` defines the operators.

/**
 * A constant, the name of an input, or an operator with its operands.
 * @typedef {number | string | [operator: string, operands: Formula[]]} Formula
 */

/** @type {Record<string, (...operands: number[]) => number>} */
const OPERATORS = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  div: (a, b) => a / b,
  min: Math.min,
  max: Math.max,
  sqrt: Math.sqrt,
  cube: (a) => a * a * a,
  floor: Math.floor,
  ceil: Math.ceil,
  ifPositive: (test, then, otherwise) => (test > 0 ? then : otherwise),
};

/**
 * @param {Formula} formula
 * @param {Record<string, number>} inputs
 * @returns {number}
 */
export function evaluate(formula, inputs) {
  if (typeof formula === "number") return formula;
  if (typeof formula === "string") return inputs[formula];
  return OPERATORS[formula[0]](...formula[1].map((operand) => evaluate(operand, inputs)));
}
