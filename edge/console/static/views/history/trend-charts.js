// Defect counts over time. Each class has its own scale, so that rare classes stay visible.

import { createClassLabel } from "../../components/class-label.js";
import { getClassStyle } from "../../state/class-styles.js";
import { createElement } from "../../utils/dom.js";
import { formatCount, formatNumber } from "../../utils/format.js";
import { sumValues } from "../../utils/math.js";

const HOUR_MS = 3_600_000;
const MAX_HOURLY_SPAN_MS = 72 * HOUR_MS;
const MAX_BIN_COUNT = 96;

/** Divide a time range into bins of one hour, or of whole days in the browser's time zone. */
function computeTimeBins(startMs, endMs) {
  const isHourly = endMs - startMs <= MAX_HOURLY_SPAN_MS;
  const daysPerBin = Math.ceil((endMs - startMs) / 24 / HOUR_MS / MAX_BIN_COUNT);
  const binStart = new Date(
    isHourly ? Math.floor(startMs / HOUR_MS) * HOUR_MS : new Date(startMs).setHours(0, 0, 0, 0),
  );
  const startTimesMs = [];
  while (binStart < endMs) {
    startTimesMs.push(binStart.getTime());
    if (isHourly) binStart.setTime(binStart.getTime() + HOUR_MS);
    else binStart.setDate(binStart.getDate() + daysPerBin);
  }
  const dailyRateUnit = daysPerBin > 1 ? `per ${daysPerBin} days` : "per day";
  const dateFormat = isHourly
    ? { weekday: "short", hour: "numeric", minute: "2-digit" }
    : { day: "numeric", month: "short" };
  return {
    startTimesMs,
    rateUnit: isHourly ? "per hour" : dailyRateUnit,
    formatLabel: (timeMs) => new Date(timeMs).toLocaleString(undefined, dateFormat),
  };
}

function countEventsPerBin(countsByHour, startTimesMs) {
  const counts = startTimesMs.map(() => 0);
  for (const [hour, eventCount] of Object.entries(countsByHour)) {
    const hourMs = Date.parse(hour);
    const binIndex = startTimesMs.findLastIndex((startTimeMs) => startTimeMs <= hourMs);
    counts[Math.max(0, binIndex)] += eventCount;
  }
  return counts;
}

function createTrendChart({ className, counts }, { startTimesMs, rateUnit, formatLabel }) {
  const maxCount = Math.max(...counts);
  const bars = counts.map((count, index) =>
    createElement("i", {
      title: `${formatLabel(startTimesMs[index])}: ${formatCount(count, "defect")}`,
      style: { "--fraction": count ? Math.max(0.03, count / maxCount) : 0 },
    }),
  );
  return createElement(
    "figure.panel.trend-chart",
    createElement(
      "figcaption",
      createClassLabel(className),
      createElement("b", formatNumber(sumValues(counts))),
    ),
    createElement("span.muted", `up to ${formatNumber(maxCount)} ${rateUnit}`),
    createElement(
      "div.chart-bars",
      { style: { "--bar-color": getClassStyle(className).color } },
      bars,
    ),
    createElement(
      "div.chart-axis.muted",
      createElement("span", formatLabel(startTimesMs[0])),
      createElement("span", formatLabel(startTimesMs.at(-1))),
    ),
  );
}

/**
 * Create one bar chart per class, the most frequent class first.
 *
 * @param {Object<string, Object<string, number>>} trend Event counts by class and ISO 8601 hour.
 * @param {number | undefined} startMs Defaults to the first event, or 12 hours before `endMs` if
 *   that is earlier.
 * @param {number} endMs
 */
export function createTrendCharts(trend, startMs, endMs) {
  const hours = Object.values(trend).flatMap(Object.keys).sort();
  if (!hours.length) return [];
  const bins = computeTimeBins(
    startMs ?? Math.min(Date.parse(hours[0]), endMs - 12 * HOUR_MS),
    endMs,
  );
  return Object.entries(trend)
    .map(([className, countsByHour]) => ({
      className,
      counts: countEventsPerBin(countsByHour, bins.startTimesMs),
    }))
    .sort((first, second) => sumValues(second.counts) - sumValues(first.counts))
    .map((series) => createTrendChart(series, bins));
}
