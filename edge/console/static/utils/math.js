// Numeric helpers.

export function clampValue(value, minimum, maximum) {
  return Math.max(minimum, Math.min(maximum, value));
}

export function sumValues(values) {
  return values.reduce((total, value) => total + value, 0);
}
