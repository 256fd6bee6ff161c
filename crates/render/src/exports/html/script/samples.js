// Turns a device's timeline into the points that the chart draws.

/** @typedef {{ label: Child, color: string, values: number[], site?: Site }} Series */

/**
 * More was live within a bucket than at either of its ends.
 * @typedef {{ from: number, to: number, bytes: number }} Burst
 */

/**
 * `peak` is the position of the sample at the program's peak, and `driverPeak` that of the driver's, if it has one.
 * @typedef {{
 *   times: number[], bands: Series[], total: number[], driver: number[] | null, bursts: Burst[], peak: number,
 *   driverPeak: number | null, pools: { title: string, values: number[] }[],
 * }} Samples
 */

/** As a share of the peak. A lower one would only blur the outline. */
const SMALLEST_BURST = 0.03;
const SMALLEST_BAND = 0.01;

/**
 * Each bucket's end, after a first sample at which nothing was made yet, and the peak.
 * @param {Use} use @param {Timeline} timeline @returns {Samples}
 */
function samplesOf({ process, device }, timeline) {
  const { start, step, bytes, most, driver } = timeline;
  const end = Math.max(process.duration, device.peakTime, start + step * (bytes.length - 0.9));
  /** @param {number} bucket */
  const startOf = (bucket) => Math.min(start + step * bucket, end);
  const peakBucket = Math.max(0, Math.min(bytes.length - 1, Math.floor((device.peakTime - start) / (step || 1))));
  /** @param {number[]} values @param {number} atPeak */
  const series = (values, atPeak, first = 0) => {
    const ends = bytes.map((_, bucket) => values[bucket] ?? 0);
    return [first, ...ends.slice(0, peakBucket), atPeak, ...ends.slice(peakBucket)];
  };
  const total = series(bytes, device.peak);
  const sites = timeline.sites
    .filter(({ bytes, peak }) => largest([...bytes, peak ?? device.peak]) >= device.peak * SMALLEST_BAND)
    .slice(0, SERIES_COLORS);
  const labels = tellingLabels(sites.map(({ site }) => site));
  /** @type {Series[]} */
  const bands = sites.map(({ site, bytes, peak }, position) => {
    const atPeak = peak ?? device.holders.find((holder) => isSameSite(holder.site, site))?.bytes ?? 0;
    return { label: labels[position], color: `var(--series-${position})`, values: series(bytes, atPeak), site };
  });
  // The steadiest go at the bottom, where they leave the shape of the others alone.
  /** @param {Series} band */
  const steadiness = ({ values }) => sum(values) / (largest(values) || 1);
  bands.sort((one, other) => steadiness(other) - steadiness(one));
  const rest = total.map((all, at) => Math.max(0, all - sum(bands.map((band) => band.values[at]))));
  if (largest(rest) > 0) bands.push({ label: span("site", "Other sites"), color: "var(--series-rest)", values: rest });

  const bursts = bytes.flatMap((after, bucket) => {
    const height = most[bucket] - Math.max(after, bytes[bucket - 1] ?? 0);
    const isBurst = bucket !== peakBucket && height > device.peak * SMALLEST_BURST;
    return isBurst ? [{ from: startOf(bucket), to: startOf(bucket + 1), bytes: most[bucket] }] : [];
  });
  // The driver has no sample at the program's peak. Its own peak serves where the two are close.
  const { accounting } = device;
  const isClose = accounting && Math.abs(accounting.peakTime - device.peakTime) <= step;
  const driverAtPeak = isClose ? accounting.peak : Math.max(driver?.[peakBucket - 1] ?? 0, driver?.[peakBucket] ?? 0);
  const samples = {
    times: series(
      bytes.map((_, bucket) => startOf(bucket + 1)),
      Math.max(start, device.peakTime),
      start,
    ),
    bands,
    total,
    driver: driver && series(driver, driverAtPeak, driver[0]),
    pools: timeline.pools.map(({ title, reserved }) => ({
      title,
      values: series(reserved, Math.max(reserved[peakBucket - 1] ?? 0, reserved[peakBucket] ?? 0)),
    })),
    bursts,
    peak: peakBucket + 1,
    driverPeak: null,
  };
  // Scratch comes and goes between two samples, and may be the driver's peak.
  const isUnseen = accounting && accounting.peak > largest(samples.driver ?? []);
  const needsOwnSample = accounting && driver && !isClose && (isUnseen || driverDominates([{ process, device }]));
  return needsOwnSample ? withDriverPeak(samples, accounting) : samples;
}

/**
 * Adds a sample at the driver's peak. The program's values there are those of the sample before.
 * @param {Samples} samples @param {Accounting} accounting @returns {Samples}
 */
function withDriverPeak({ times, bands, total, driver, pools, bursts, peak }, accounting) {
  const time = Math.min(Math.max(accounting.peakTime, times[0]), times[times.length - 1]);
  const at = Math.max(1, times.filter((other) => other <= time).length);
  /** @param {number[]} values */
  const widened = (values, value = values[at - 1]) => [...values.slice(0, at), value, ...values.slice(at)];
  return {
    times: widened(times, time),
    bands: bands.map((band) => ({ ...band, values: widened(band.values) })),
    total: widened(total),
    driver: driver && widened(driver, accounting.peak),
    pools: pools.map((pool) => ({ ...pool, values: widened(pool.values) })),
    bursts,
    peak: peak < at ? peak : peak + 1,
    driverPeak: at,
  };
}
