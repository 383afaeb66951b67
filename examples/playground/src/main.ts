import { byId, setHidden } from "./dom.js";
import type { Draft } from "./draft.js";
import { Editor } from "./editor.js";
import { draftIn, holdsDraft, linkTo } from "./link.js";
import { Results } from "./results.js";
import { run } from "./run.js";
import { samples } from "./samples.js";
import { SettingsForm } from "./settings.js";
import { Shelf } from "./shelf.js";

const FIRST_SAMPLE = Object.keys(samples)[0] as string;

const form = byId<HTMLFormElement>("controls");
const picker = byId<HTMLSelectElement>("script");
const link = byId<HTMLInputElement>("link");

const shelf = new Shelf();
const editor = new Editor(byId("editor"), () => {
  save();
  results.followEdit();
});
const settings = new SettingsForm(() => (isSample(openName) ? remember(openName) : save()));
const results = new Results(editor);

let openName = FIRST_SAMPLE;
let running: AbortController | undefined;

const isSample = (name: string) => Object.hasOwn(samples, name);
const draft = (): Draft => ({ source: editor.text, settings: settings.value });

/** Shows a notice, or none. */
function tell(text: string, address = ""): void {
  setHidden(byId("notice"), text === "");
  byId("notice-text").textContent = text;
  link.value = address;
  setHidden(link, address === "");
}

function listScripts(): void {
  const names = shelf.names;
  byId("saved").replaceChildren(...names.map((name) => new Option(name)));
  byId("saved").hidden = names.length === 0;
  picker.value = openName;
  setHidden(byId("delete"), isSample(openName));
  byId("unstored").hidden = !shelf.hasUnstored;
}

function remember(name: string): void {
  openName = name;
  shelf.place = { name, settings: settings.value };
  listScripts();
}

/** A sample that is edited becomes a script of the visitor's own. */
function save(): void {
  // The link on show is to the script as it was.
  if (link.value !== "") tell("");
  remember(shelf.save(openName, draft()));
}

function open(name: string): void {
  const saved = isSample(name) ? undefined : shelf.open(name);
  if (!saved && !isSample(name)) return open(FIRST_SAMPLE);
  running?.abort();
  setRunning(undefined);
  tell("");
  if (saved) settings.value = saved.settings;
  editor.open(saved?.source ?? samples[name] ?? "");
  results.clear();
  remember(name);
}

async function openLink(): Promise<void> {
  const fragment = location.hash;
  if (!holdsDraft(fragment)) return;
  // Otherwise a reload would open the link again, and not what has been made of it.
  history.replaceState(null, "", location.pathname + location.search);
  try {
    open(shelf.receive(await draftIn(fragment)));
    tell("This script and its settings came from a link. It does not run until you press Run.");
  } catch (error) {
    tell((error as Error).message);
  }
}

async function share(): Promise<void> {
  if (!form.reportValidity()) return;
  try {
    const address = await linkTo(draft());
    tell("This link holds the script and its settings.", address);
    // The clipboard is not there without HTTPS, and may be refused. The link is on show in any case.
    const copied = () => tell("Copied. This link holds the script and its settings.", address);
    navigator.clipboard?.writeText(address).then(copied, () => undefined);
  } catch (error) {
    tell((error as Error).message);
  }
}

/** The buttons are never `disabled`, as that would take the keyboard's focus from them. */
function setRunning(controller: AbortController | undefined): void {
  running = controller;
  byId("run").ariaDisabled = String(controller !== undefined);
  byId("stop").ariaDisabled = String(controller === undefined);
}

async function runScript(): Promise<void> {
  const controller = new AbortController();
  setRunning(controller);
  editor.startRun();
  results.load();
  const ending = await run(editor.text, {
    ...settings.options,
    signal: controller.signal,
    onDownload: (loaded, total) => results.download(loaded, total),
    onStart: () => results.start(),
    onOutput: (stream, text) => results.write(stream, text),
    onUsage: (usage) => results.noteUsage(usage),
    onReturn: () => results.stopClock(),
  });
  // Another script has been opened meanwhile.
  if (running !== controller) return;
  results.end(ending, controller.signal.aborted);
  setRunning(undefined);
}

byId("samples").append(...Object.keys(samples).map((name) => new Option(name)));
picker.onchange = () => open(picker.value);
form.onsubmit = (event) => {
  event.preventDefault();
  if (!running) void runScript();
};
byId("stop").onclick = () => running?.abort();
byId("share").onclick = share;
byId("dismiss").onclick = () => tell("");
byId("delete").onclick = () => {
  if (!confirm(`Delete “${openName}” from this browser?`)) return;
  shelf.remove(openName);
  open(FIRST_SAMPLE);
};
link.onfocus = () => link.select();
addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  if (event.shiftKey) running?.abort();
  else form.requestSubmit();
});
addEventListener("hashchange", openLink);
addEventListener("storage", listScripts);
addEventListener("beforeunload", (event) => {
  if (shelf.hasUnstored) event.preventDefault();
});

const place = shelf.place;
if (place) settings.value = place.settings;
open(place?.name ?? FIRST_SAMPLE);
void openLink();
