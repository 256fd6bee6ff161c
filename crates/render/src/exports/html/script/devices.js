// The device that the chart, the peak's flame graph and the accounting show. They all show the same one.

/** @typedef {{ process: Process, device: Device }} Use */

const MAX_DEVICE_BUTTONS = 4;

/** @type {Use[]} */
const uses = report.processes.flatMap((process) => process.devices.map((device) => ({ process, device })));

/** @param {Use} use */
const failuresOf = (use) => use.process.failures.filter((failure) => failure.device === use.device.device);

/** @param {Use} use */
function useLabel({ process, device }) {
  return report.processes.length > 1 ? `Device ${device.device} in ${process.label}` : `Device ${device.device}`;
}

/** @param {Use} use */
const driverPeakOf = (use) => use.device.accounting?.peak ?? 0;

/** Whether most of the driver's peak is not the program's, whose own peak then says little. @param {Use[]} some */
const driverDominates = (some) => largest(some.map(driverPeakOf)) > 2 * largest(some.map((use) => use.device.peak));

/** @type {(use: Use) => number} */
const tellingPeakOf = driverDominates(uses) ? driverPeakOf : (use) => use.device.peak;

/** One that ran out of memory, or else the one with the highest peak. */
let chosenUse = uses.reduce((best, use, position) => {
  const order = Math.sign(failuresOf(use).length) - Math.sign(failuresOf(uses[best]).length);
  return (order || tellingPeakOf(use) - tellingPeakOf(uses[best])) > 0 ? position : best;
}, 0);

/** Calls `show` now, and whenever another device is chosen. @param {(use: Use) => void} show */
function followDevice(show) {
  document.addEventListener("device", () => show(uses[chosenUse]));
  if (uses.length) show(uses[chosenUse]);
}

function devicePicker() {
  /** @param {number} position */
  const choose = (position) => {
    chosenUse = position;
    document.dispatchEvent(new Event("device"));
  };
  if (uses.length < 2) return span("subtitle", uses.map(useLabel).join());
  if (uses.length <= MAX_DEVICE_BUTTONS && report.processes.length === 1) {
    const buttons = segments("Device shown", uses.map(useLabel), choose);
    followDevice(() => buttons.show(chosenUse));
    return buttons.element;
  }
  const select = dropdown(
    "Device shown",
    uses.map((use, position) => [String(position), `${useLabel(use)}, peak ${formatBytes(use.device.peak)}`]),
    (value) => choose(Number(value)),
  );
  followDevice(() => (select.value = String(chosenUse)));
  return select;
}
