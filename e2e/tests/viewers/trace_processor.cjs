// usage: node trace_processor.cjs FOLDER < requests > responses
// Runs the WebAssembly build of Perfetto's trace processor, which expects to be a browser's worker.
const fs = require("node:fs");
const path = require("node:path");
const vm = require("node:vm");

const folder = process.argv[2];
const requests = new Uint8Array(fs.readFileSync(0));
const port = { postMessage: (bytes) => fs.writeFileSync(1, bytes) };

class LocalRequest {
  open(_method, url) {
    this.file = path.join(folder, path.basename(url));
  }

  send() {
    this.response = fs.readFileSync(this.file);
  }
}

Object.assign(globalThis, {
  self: globalThis,
  location: { href: "" },
  WorkerGlobalScope: class {},
  XMLHttpRequest: LocalRequest,
  process: undefined,
});
vm.runInThisContext(fs.readFileSync(path.join(folder, "engine_bundle.js"), "utf8"));
self.onmessage({ data: port });
setTimeout(() => port.onmessage({ data: requests }));
