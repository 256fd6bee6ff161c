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

let chosenUse = report.firstDevice;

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
