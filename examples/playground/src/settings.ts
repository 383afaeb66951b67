// The preset and the limits, as the form shows them.
import { presets, type WorkerOptions } from "airsl-wasm";

import { byId } from "./dom.js";

const [KIB, MIB] = [1 << 10, 1 << 20];
const LIMITS = ["instructions", "memory", "timeout", "output"] as const;

type Preset = keyof typeof presets;
type Limit = (typeof LIMITS)[number];
/** Each limit is in the unit of its field. `null` is no limit. */
export type Settings = { preset: Preset } & Record<Limit, number | null>;

const DESCRIPTIONS: Record<Preset, string> = {
  pure: "The base functions, math, string, table, utf8 and the airsstack modules.",
  confined: "All that pure has, with coroutine and the clock functions of os.",
  standard: "All of Lua, including io, os, load, require and debug, with lfs and cjson.",
  trusted: "All of Lua except debug, with no limit on instructions or memory.",
};

const preset = byId<HTMLSelectElement>("preset");
const field = (limit: Limit) => byId<HTMLInputElement>(limit);

/** Settings from a link or from storage are held to the same bounds as those that are typed. */
export function isSettings(value: unknown): value is Settings {
  const given = Object(value) as Record<string, unknown>;
  const fits = (limit: Limit) => {
    const trial = field(limit).cloneNode() as HTMLInputElement;
    trial.value = String(given[limit] ?? "");
    return (given[limit] === null || Number.isFinite(given[limit])) && trial.validity.valid;
  };
  return typeof given.preset === "string" && Object.hasOwn(presets, given.preset) && LIMITS.every(fits);
}

export class SettingsForm {
  #settings: Settings = { preset: "confined", ...limitsOf("confined"), timeout: 5, output: 256 };

  constructor(onChange: () => void) {
    preset.append(...Object.keys(presets).map((name) => new Option(name)));
    preset.onchange = () => {
      const chosen = preset.value as Preset;
      this.value = { ...this.#settings, preset: chosen, ...limitsOf(chosen) };
      onChange();
    };
    const panel = byId<HTMLDetailsElement>("settings");
    panel.open = matchMedia("(min-width: 761px) and (min-height: 481px)").matches;
    for (const limit of LIMITS) {
      const input = field(limit);
      input.oninvalid = () => (panel.open = true);
      input.oninput = () => {
        // A number that is half typed reads as empty, and must not be kept as no limit.
        if (!input.validity.valid) return;
        this.#settings = { ...this.#settings, [limit]: input.value === "" ? null : input.valueAsNumber };
        onChange();
      };
    }
    this.value = this.#settings;
  }

  get value(): Settings {
    return this.#settings;
  }

  set value(settings: Settings) {
    this.#settings = settings;
    preset.value = byId("chosen-preset").textContent = settings.preset;
    byId("about-preset").textContent = DESCRIPTIONS[settings.preset];
    for (const limit of LIMITS) field(limit).value = String(settings[limit] ?? "");
  }

  get options(): WorkerOptions {
    const { preset, instructions, memory, timeout, output } = this.#settings;
    const scaled = (amount: number | null, unit: number) => (amount === null ? null : Math.round(amount * unit));
    return {
      ...presets[preset],
      instructionLimit: instructions,
      memoryLimit: scaled(memory, MIB),
      timeout: scaled(timeout, 1000),
      outputLimit: scaled(output, KIB),
    };
  }
}

function limitsOf(name: Preset): Pick<Settings, "instructions" | "memory"> {
  const { instructionLimit, memoryLimit } = presets[name];
  return { instructions: instructionLimit, memory: memoryLimit === null ? null : memoryLimit / MIB };
}
