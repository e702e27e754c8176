import { api } from "../../lib/api.js";
import { firstBytes } from "../../lib/uploads.js";
import { html, useState } from "../../lib/view.js";
import { Dialog } from "../../ui/dialogs.js";
import { FilePicker, useUpload } from "../../ui/files.js";
import { Field, Form } from "../../ui/forms.js";
import { toast } from "../../ui/toasts.js";
import { reference } from "./versions.js";

export const PLATFORMS = [
  "linux-x86_64", "linux-aarch64", "windows-x86_64", "windows-aarch64", "macos-aarch64", "macos-x86_64",
  "linux-x86", "linux-armv7l", "linux-ppc64le", "linux-riscv64", "linux-s390x", "windows-x86", "freebsd-x86_64",
];

/** Of a build that runs on any worker, and of a volunteer's tab. */
export const WASM = "wasm32-wasi";

// ZIP; gzip, bzip2 and xz, which are taken to hold a tar; and tar itself.
const ARCHIVE = /^(PK\x03\x04|\x1f\x8b|BZh|\xfd7zXZ|.{257}ustar)/s;

/** With no `module`, it makes one. */
export function AddBuild({ module, onAdded, onClose }) {
  const [chosen, setChosen] = useState([]);
  const [send, progress] = useUpload();
  const platforms = [...PLATFORMS, WASM].filter((each) => !module?.builds[each]);
  const add = async (fields) => {
    if (!chosen.length) throw new Error("Choose the ZIP or the program.");
    const head = await firstBytes(chosen[0].file, 262);
    const archive = ARCHIVE.test(head);
    if (!archive && head.startsWith("\0asm") !== (fields.platform === WASM)) {
      throw new Error(`${chosen[0].path} ${fields.platform === WASM ? "is not WebAssembly; choose its own platform" : `is WebAssembly; its platform is ${WASM}`}.`);
    }
    const [file] = await send(chosen);
    const added = await api.post("/modules", {
      name: module?.name ?? fields.name.trim(),
      version: module?.version ?? (fields.version.trim() || null),
      platform: fields.platform,
      build: { file: { ...file, executable: !archive }, archive },
    });
    toast(`${reference(added)} has a build for ${fields.platform}.`);
    onAdded();
    onClose();
  };
  return html`
    <${Dialog} title=${module ? `Add a platform to ${reference(module)}` : "New module"} onClose=${onClose}>
      <${Form} verb=${module ? "Add" : "Create"} onSubmit=${add} onCancel=${onClose}>
        ${!module && html`
          <div class="fields">
            <${Field} label="Name" name="name" required placeholder="blast" />
            <${Field} label="Version" name="version" placeholder="The next number" />
          </div>`}
        <${Field} label="Platform" name="platform" options=${platforms.map((each) => [each, each])}
          hint=${`A ${WASM} build runs on any worker, and as one .wasm file in volunteers' browsers too.`} />
        <${FilePicker} label="ZIP, tar or program" value=${chosen} onChange=${setChosen}
          hint="An archive's root and its bin folder go on the job's PATH. A build never changes." />
        ${progress}
      <//>
    <//>`;
}
