// Formatting of numbers, times and defect positions in the browser's locale and time zone.

export function formatIdentifier(identifier) {
  return identifier.replaceAll("_", " ");
}

export function capitalizeText(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

export function formatNumber(value, decimalCount = 0) {
  return value.toLocaleString(undefined, {
    minimumFractionDigits: decimalCount,
    maximumFractionDigits: decimalCount,
  });
}

/** Format a value with its unit, or return a dash for a missing value. */
export function formatQuantity(value, unit, decimalCount = 0) {
  return value == null ? "–" : `${formatNumber(value, decimalCount)}\u00a0${unit}`;
}

export function formatCount(count, singularNoun) {
  return `${formatNumber(count)} ${singularNoun}${count === 1 ? "" : "s"}`;
}

/** Format a fraction as a percentage, rounded down so that only 1 is shown as 100%. */
export function formatPercentage(fraction) {
  if (fraction == null) return "unknown";
  return formatQuantity(Math.floor(fraction * 1000 + 1e-6) / 10, "%", fraction < 1 ? 1 : 0);
}

export function formatTime(timestamp) {
  return new Date(timestamp).toLocaleTimeString();
}

export function formatDateTime(timestamp) {
  return new Date(timestamp).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

export function formatDuration(seconds) {
  if (seconds < 90 * 60) return formatQuantity(Math.ceil(seconds / 60), "min");
  if (seconds < 48 * 3600) return formatQuantity(seconds / 3600, "h", 1);
  return formatQuantity(seconds / 86_400, "days");
}

export function formatBytes(byteCount) {
  if (byteCount < 1e9) return formatQuantity(byteCount / 1e6, "MB");
  return formatQuantity(byteCount / 1e9, "GB", 1);
}

/** Format an event's distance from the coil's head, in rows if the camera is not calibrated. */
export function formatPositionAlong({ start_m, box_px }) {
  return start_m == null ? `row ${formatNumber(box_px[1])}` : formatQuantity(start_m, "m", 2);
}

/** Format an event's center in mm from the drive side, or else in pixels from the image's left. */
export function formatPositionAcross({ left_mm, right_mm, box_px }) {
  if (left_mm == null) return formatQuantity((box_px[0] + box_px[2]) / 2, "px");
  return formatQuantity((left_mm + right_mm) / 2, "mm");
}

/** Format an event's size as length × width. */
export function formatDefectSize({ start_m, end_m, left_mm, right_mm, box_px: [x0, y0, x1, y1] }) {
  if (start_m == null || left_mm == null) {
    return `${formatNumber(y1 - y0)} × ${formatQuantity(x1 - x0, "px")}`;
  }
  const lengthM = end_m - start_m;
  const lengthText = lengthM < 1 ? formatNumber(1000 * lengthM) : formatQuantity(lengthM, "m", 1);
  return `${lengthText} × ${formatQuantity(right_mm - left_mm, "mm")}`;
}
